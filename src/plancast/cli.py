"""The `plancast` command. Kedro finds `cli` here too, and offers the same commands."""

from importlib import import_module
from typing import Any

import click

from plancast.errors import PlancastError

# Each is the function of that name in the module of that name under plancast.commands.
COMMANDS = ("train", "predict", "tune", "check", "init")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"plancast.commands.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PlancastError as error:
            raise click.ClickException(str(error)) from None


@click.group("plancast", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="plancast")
def cli() -> None:
    """Learn, predict and tune PostgreSQL's query plans."""

"""The `plancast` command. Kedro finds `cli` here too, and offers the same commands."""

from copy import copy
from importlib import import_module

import click

from plancast.failures import explained
from plancast.runtime.collector import collect_rarely

# Each is the function of that name in the module of that name under plancast.commands.
COMMANDS = ("train", "predict", "tune", "compare", "check", "init", "package")

collect_rarely()


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command = copy(getattr(import_module(f"plancast.commands.{cmd_name}"), cmd_name))
        # On the command and not on this group, which Kedro's command line bypasses.
        command.callback = explained()(command.callback)
        return command


@click.group("plancast", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="plancast")
def cli() -> None:
    """Learn, predict and tune PostgreSQL's query plans."""

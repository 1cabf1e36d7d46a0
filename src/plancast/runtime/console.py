"""Progress on stderr: a bar on a terminal, and a line now and then elsewhere."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

import click

from plancast.plans.render import printable

_SECONDS_BETWEEN_LINES = 20


def say(text: str) -> None:
    # A table's name may hold anything, and must not be able to steer a terminal.
    click.echo(printable(text), err=True)


def is_kedro() -> bool:
    """Whether the user gives parameters, and not the options of a `plancast` command."""
    context = click.get_current_context(silent=True)
    return not (context and context.command.name in ("tune", "train"))


def remedied(text: str) -> str:
    """With the options that it names as the command in use takes them."""
    from plancast.tuning.report.words import for_command

    return for_command(text, is_kedro())


@contextmanager
def step(title: str, unit: str = "") -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes how much is done, and of what total."""
    started = monotonic()
    alone_on_terminal = sys.stderr.isatty() and multiprocessing.parent_process() is None
    with (_bar if alone_on_terminal else _lines)(title, unit) as progress:
        yield progress
    say(f"{monotonic() - started:6.1f} s  {title}")


@contextmanager
def _bar(title: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TimeElapsedColumn(),
        TextColumn(" {task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn("{task.completed:,.0f}/{task.total:,.0f}" + unit),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def _lines(title: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    last = monotonic()

    def progress(done: int, total: int) -> None:
        nonlocal last
        if monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = monotonic()
            say(f"{'...':>8}  {title}: {done:,} of {total:,}{unit}")

    yield progress

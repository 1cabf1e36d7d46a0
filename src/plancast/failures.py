"""The failures that a command explains, where any other ends in a traceback."""

import errno
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager

import click

from plancast.errors import PlancastError
from plancast.plans.render import printable_lines

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class CommandError(click.ClickException, PlancastError):
    """The command line shows its message, and no traceback."""


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Kedro wraps what a dataset raises as it is built, loaded or saved.
        if message := _message(error) or _message(error.__cause__):
            raise CommandError(printable_lines(message)) from None
        raise


def _message(error: BaseException | None) -> str | None:
    if isinstance(error, PlancastError):
        return str(error)
    if isinstance(error, BrokenExecutor):
        return (
            "A worker process was killed, perhaps for want of memory. What was finished is kept: "
            "run the same command to go on, if need be with fewer workers."
        )
    # Libraries write temporary files and caches of their own.
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return (
            f"Cannot write {error.filename or 'a temporary file or the output'}: {error.strerror}. "
            "Free some space there or set TMPDIR, then run the same command to go on."
        )
    return None

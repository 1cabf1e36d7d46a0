"""End a run promptly and in good order on Ctrl-C, SIGTERM or a closed terminal."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

import click

_DEFAULTS: dict[signal.Signals, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
    signal.SIGHUP: signal.SIG_DFL,
}
_GRACE_SECONDS = 5


class Stopped(click.ClickException):
    def __init__(self, number: int) -> None:
        super().__init__(
            f"Stopped by {signal.Signals(number).name}. "
            "What was finished is kept: run the same command to go on."
        )
        self.exit_code = 128 + number  # type: ignore[misc]


@contextmanager
def stoppable() -> Iterator[None]:
    """A signal unwinds the block, and comes out of it as Stopped.

    Unwinding only tidies up, since a run survives SIGKILL. So the process just ends if that is
    slow, as when a server has frozen or a library has swallowed the interrupt.
    """
    # One that is ignored, as under nohup, stays so.
    ours = [number for number, default in _DEFAULTS.items() if signal.getsignal(number) == default]
    received: list[int] = []
    has_unwound = threading.Event()

    def unwind(number: int, _: FrameType | None) -> None:
        received.append(number)
        for each in ours:
            signal.signal(each, signal.SIG_DFL)
        raise KeyboardInterrupt

    # A handler waits while C code runs, but the signal's number reaches this pipe at once.
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    threading.Thread(target=_end_late, args=(reading, ours, has_unwound), daemon=True).start()
    earlier_pipe = signal.set_wakeup_fd(writing)
    for number in ours:
        signal.signal(number, unwind)
    try:
        yield
    except BaseException:
        # An interrupted import, for one, can come out as an error of any kind.
        if not received:
            raise
    finally:
        signal.set_wakeup_fd(earlier_pipe)
        os.close(writing)
        for number in () if received else ours:
            signal.signal(number, _DEFAULTS[number])
    if received:
        has_unwound.set()
        raise Stopped(received[0])


def _end_late(pipe: int, numbers: list[signal.Signals], has_unwound: threading.Event) -> None:
    with os.fdopen(pipe, "rb", buffering=0) as arrivals:
        while arrived := arrivals.read(1):
            if arrived[0] in numbers:
                time.sleep(_GRACE_SECONDS)
                stopped = Stopped(arrived[0])
                if not has_unwound.is_set():
                    with suppress(OSError):
                        stopped.show()
                os._exit(stopped.exit_code)


def _forget_in_child() -> None:
    """A forked process must not report its own signals as its parent's."""
    if getattr(signal.getsignal(signal.SIGTERM), "__module__", None) == __name__:
        signal.set_wakeup_fd(-1)
        for number, default in _DEFAULTS.items():
            if callable(signal.getsignal(number)):
                signal.signal(number, default)


os.register_at_fork(after_in_child=_forget_in_child)

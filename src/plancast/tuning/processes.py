"""Run jobs side by side, each in a process that ends when its parent stops waiting.

Threads would not do: one's Python would hold the interpreter while another's query is on the clock.
"""

import multiprocessing
import signal
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import TypeVar

from plancast.errors import PlancastError

T = TypeVar("T")

_SECONDS_BETWEEN_TICKS = 0.2


def run_side_by_side(jobs: Mapping[str, Callable[[], T]], tick: Callable[[], object]) -> list[T]:
    """The results in the jobs' order. The first failure stops the other jobs."""
    context = multiprocessing.get_context("spawn")
    names: dict[Connection, str] = {}
    results: dict[str, T] = {}
    with ExitStack() as processes, ExitStack() as pipes:
        for name in jobs:
            ours, theirs = context.Pipe()
            names[pipes.enter_context(ours)] = name
            process = context.Process(target=_serve, args=(theirs,))
            with theirs:
                process.start()
            processes.callback(process.join)
        try:
            for pipe, name in names.items():
                pipe.send(jobs[name])
            while waiting := [pipe for pipe, name in names.items() if name not in results]:
                wait(waiting, _SECONDS_BETWEEN_TICKS)
                for pipe in (each for each in waiting if each.poll()):
                    name = names[pipe]
                    results[name] = outcome = pipe.recv()
                    if isinstance(outcome, PlancastError):
                        raise outcome
                tick()
        except (EOFError, ConnectionError):
            raise PlancastError(
                f"The process for {name} ended before its work did. What was measured is kept."
                " Check the free memory, and run the same command again."
            ) from None
    return [results[name] for name in jobs]


def _serve(pipe: Connection) -> None:
    # Ctrl-C reaches the parent too. A second interruption could cut short a query's cancellation.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with suppress(KeyboardInterrupt, EOFError, ConnectionError):
        job = pipe.recv()
        threading.Thread(target=_interrupt_when_closed, args=(pipe,), daemon=True).start()
        try:
            outcome = job()
        except PlancastError as error:
            outcome = error
        finally:
            signal.signal(signal.SIGUSR1, lambda *_: None)
        pipe.send(outcome)


def _interrupt_when_closed(pipe: Connection) -> None:
    """The pipe closes however the parent ends, SIGKILL included."""
    pipe.poll(None)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)

"""Kedro's ParallelRunner, with workers that last no longer than their run."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from kedro.runner import ParallelRunner


class TiedRunner(ParallelRunner):
    """Kedro's own workers outlive a killed run for ever, and so would their private clusters."""

    def __init__(self, given: ParallelRunner) -> None:
        vars(self).update(vars(given))
        self._manager.shutdown()  # This process serves memory datasets, and there are none.

    def _get_executor(self, max_workers: int) -> ProcessPoolExecutor:
        context = multiprocessing.get_context(os.environ.get("KEDRO_MP_CONTEXT") or None)
        return _Pool(max_workers, context, initializer=_follow_parent)


class _Pool(ProcessPoolExecutor):
    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        # After an error the other nodes may finish, since their work is kept.
        if kind is KeyboardInterrupt:
            for worker in multiprocessing.active_children():
                worker.kill()
        self.shutdown()


def _follow_parent() -> None:
    def wait() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    # A terminal sends Ctrl-C to every process, and only the parent should answer it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()

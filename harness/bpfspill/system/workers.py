"""Spreads work over this machine's cores or a Dask cluster, behind one interface."""

import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import islice
from multiprocessing.connection import wait as wait_for_handles
from typing import NamedTuple, TypeVar

from bpfspill.system.errors import ToolchainError
from bpfspill.system.process import kill_children
from bpfspill.system.signals import on_termination

Task = TypeVar("Task")
Answer = TypeVar("Answer")


class Workers(NamedTuple):
    """With no executor, tasks run in the calling process."""

    executor: Executor | None
    size: int

    def run(
        self, work: Callable[[Task], Answer], tasks: Iterable[Task]
    ) -> Iterator[tuple[Task, Answer]]:
        """Each task with its answer, as they finish. Tasks are drawn only as workers need them."""
        if self.executor is None:
            yield from ((task, work(task)) for task in tasks)
            return
        waiting = iter(tasks)
        running: dict[Future[Answer], Task] = {}
        try:
            while True:
                for task in islice(waiting, self.size + 1 - len(running)):
                    running[self.executor.submit(work, task)] = task
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        except BrokenProcessPool:
            raise ToolchainError("a worker process was killed; is memory short?") from None
        finally:
            # A local pool is about to be ended, and Python 3.11 trips over a cancelled task then.
            for future in () if isinstance(self.executor, ProcessPoolExecutor) else running:
                future.cancel()


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def open_workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """`jobs` local processes, all cores by default, or the Dask cluster at `scheduler`."""
    count = jobs or core_count()
    if scheduler:
        from bpfspill.system.cluster import cluster_workers

        with cluster_workers(scheduler) as workers:
            yield workers
    elif count == 1:
        yield Workers(None, 1)
    else:
        with _local_pool(count) as pool:
            yield Workers(pool, count)


@contextmanager
def _local_pool(count: int) -> Iterator[Executor]:
    others = set(multiprocessing.active_children())
    # Forked workers start at once, and a user's script needs no __main__ guard.
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start_worker)
    try:
        yield pool
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        # A worker may end halfway through sending an answer. The pool would wait for the rest for
        # ever, unless its own end of that pipe is closed too.
        pool._result_queue._writer.close()  # type: ignore[attr-defined]
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    scratch = tempfile.tempdir = tempfile.mkdtemp(prefix="bpfspill-")

    def leave(number: int, _frame: object) -> None:
        # The pool would catch an exception and wait for the next task.
        kill_children()
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(128 + number)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    on_termination(leave)
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    """A parent that is killed outright can't end its workers, so they watch for it."""
    parent = multiprocessing.parent_process()
    assert parent
    wait_for_handles([parent.sentinel])
    os.kill(os.getpid(), signal.SIGTERM)

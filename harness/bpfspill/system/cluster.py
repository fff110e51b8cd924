"""Workers on a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from bpfspill.system.errors import InputError, ToolchainError
from bpfspill.system.workers import Workers

_CONNECT_SECONDS = 10


@contextmanager
def cluster_workers(address: str) -> Iterator[Workers]:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: install bpfspill's `cluster` extra") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ToolchainError(f"can't reach the Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise ToolchainError(f"the Dask scheduler at {address} has no workers") from None
        # A task's answer rests on the worker's compilers, so Dask must not reuse one.
        executor = client.get_executor(pure=False)
        try:
            yield Workers(executor, max(1, sum(client.nthreads().values())))
        except (distributed.KilledWorker, CancelledError) as error:
            raise ToolchainError(f"the Dask cluster at {address} lost a task: {error}") from None

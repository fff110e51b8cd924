"""Workers on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from bpfspill.errors import InputError, ToolchainError
from bpfspill.executor import Workers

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
        # A task's answer rests on the worker's compilers, so Dask must not reuse one.
        yield Workers(client.get_executor(pure=False), max(1, sum(client.nthreads().values())))

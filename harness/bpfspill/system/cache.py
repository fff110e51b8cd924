"""Finished results, kept on disk. A cache that fails only costs time, never a verdict."""

import hashlib
import importlib.util
import logging
import pickle
import sqlite3
import zlib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, Self

import diskcache

from bpfspill.system.files import cache_folder

MAX_BYTES = 1 << 30
_log = logging.getLogger(__name__)


def results_folder() -> Path:
    return cache_folder() / "results"


@cache
def code_fingerprint() -> str:
    """Changes whenever the model or the harness does, so their old results are never served."""
    digest = hashlib.sha256()
    # llvmlite writes isel logs, so its version counts too.
    for package, files in (("bpfmodel", "*.py"), ("bpfspill", "*.py"), ("llvmlite", "_version.py")):
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin
        for path in sorted(Path(spec.origin).parent.rglob(files)):
            digest.update(path.read_bytes())
    return digest.hexdigest()


class ResultCache:
    """Maps keys to picklable values. A key's repr must name all that its value rests on."""

    def __init__(self, enabled: bool = True) -> None:
        self._store: diskcache.Cache | None = None
        if enabled:
            self._store = self._guarded(
                lambda: diskcache.Cache(results_folder(), size_limit=MAX_BYTES)
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._store is not None:
            self._store.close()

    def get(self, key: object) -> Any:
        """The stored value, or None."""
        store = self._store
        if store is None:
            return None

        def load() -> Any:
            digest = _digest(key)
            packed = store.get(digest)
            if packed is None:
                return None
            # zlib's checksum catches a damaged value, and the stored key a damaged index.
            stored_for, value = pickle.loads(zlib.decompress(packed))
            return value if stored_for == digest else None

        return self._guarded(load)

    def put(self, entries: Iterable[tuple[object, object]]) -> None:
        store = self._store
        if store is None:
            return

        def save() -> None:
            with store.transact():
                for key, value in entries:
                    digest = _digest(key)
                    store.set(digest, zlib.compress(pickle.dumps((digest, value)), 1))

        self._guarded(save)

    def _guarded(self, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except (OSError, sqlite3.Error, zlib.error, diskcache.Timeout, TypeError) as error:
            _log.warning(
                "going on without the cache in %s (%s); `bpfspill cache clear` resets it",
                results_folder(),
                error,
            )
            self._store = None
            return None


def _digest(key: object) -> str:
    return hashlib.sha256(ascii((code_fingerprint(), key)).encode()).hexdigest()

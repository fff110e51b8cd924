"""Fetches releases from conda-forge through py-rattler."""

import asyncio
import os
import re
import sys
from collections import defaultdict
from collections.abc import Coroutine
from functools import cache
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import rattler
from rattler import exceptions
from rattler.install.installer import InstallerReporter
from tqdm import tqdm

from bpfmodel.profile import OLDEST_RELEASE
from bpfspill.llvm.toolchains import store
from bpfspill.system.errors import ToolchainError
from bpfspill.system.files import cache_folder

Answer = TypeVar("Answer")
_FAILURES = tuple(kind for name, kind in vars(exceptions).items() if name.endswith("Error"))


class Offer(NamedTuple):
    """A version that the channel has, and the packages that hold its clang and its llc."""

    version: str
    clang_package: str
    llc_package: str | None


def channel() -> str:
    return os.environ.get("BPFSPILL_MIRROR") or "conda-forge"


def offers() -> list[Offer]:
    """Every version of clang on offer, oldest first."""
    return _offers(channel())


def choose(wanted: str) -> Offer:
    """The newest version that matches, preferring one that comes with llc."""
    found = [offer for offer in offers() if store.matches(offer.version, wanted)]
    if not found:
        majors = dict.fromkeys(offer.version.partition(".")[0] for offer in offers())
        nearby = [o.version for o in offers() if store.matches(o.version, wanted.partition(".")[0])]
        raise ToolchainError(
            f"LLVM {wanted} is not on offer; these are: {', '.join(nearby or majors) or 'none'}"
        )
    return ([offer for offer in found if offer.llc_package] or found)[-1]


def install(offer: Offer) -> None:
    with store.staging(offer.version) as folder:
        if offer.version not in store.installed():
            _wait(_install(offer, folder), f"can't fetch LLVM {offer.version}")
            (folder / "prefix").rename(store.store_folder() / offer.version)


@cache
def _offers(source: str) -> list[Offer]:
    async def query(names: list[str]) -> dict[str, set[str]]:
        packages = defaultdict(set)
        platforms = [rattler.Subdir.current()]
        for records in await _gateway().query([source], platforms, names, recursive=False):
            for record in records:
                if re.fullmatch(r"\d+\.\d+\.\d+", str(record.version)):
                    packages[str(record.version)].add(record.name.normalized)
        return packages

    async def survey() -> dict[str, set[str]]:
        majors = {store.version_key(version)[0] for version in await query(["clang"])}
        numbered = [f"{name}-{major}" for name in ("clang", "llvm-tools") for major in majors]
        return await query(["clang", "llvm-tools", *numbered])

    packages = _wait(survey(), "can't list the LLVM releases")
    found = []
    for version in sorted(packages, key=store.version_key):
        major = store.version_key(version)[0]
        # The numbered packages are the smaller ones: they bring no C library or linker.
        clang, llc = (
            next((name for name in (f"{plain}-{major}", plain) if name in packages[version]), None)
            for plain in ("clang", "llvm-tools")
        )
        if clang and major >= OLDEST_RELEASE:
            found.append(Offer(version, clang, llc))
    return found


def _gateway() -> rattler.Gateway:
    return rattler.Gateway(cache_dir=cache_folder() / "channel-index")


async def _install(offer: Offer, folder: Path) -> None:
    records = await rattler.solve(
        [channel()],
        [f"{name} =={offer.version}" for name in (offer.clang_package, offer.llc_package) if name],
        gateway=_gateway(),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    total = sum(record.size or 0 for record in records)
    label, pause = f"fetching LLVM {offer.version}", 0.1 if sys.stderr.isatty() else 10
    with tqdm(desc=label, total=total, unit="B", unit_scale=True, mininterval=pause) as bar:
        await rattler.install(
            records,
            folder / "prefix",
            # Beside the prefix, so that removing a release frees all of its space.
            cache_dir=folder / "packages",
            alternative_target_prefix=store.store_folder() / offer.version,
            reporter=_Progress(bar),  # type: ignore[abstract]  # The other callbacks do nothing.
        )


class _Progress(InstallerReporter):
    def __init__(self, bar: "tqdm[Any]") -> None:
        self.bar = bar
        self.received: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.bar.update(progress - self.received.get(download_idx, 0))
        self.received[download_idx] = progress


def _wait(work: Coroutine[None, None, Answer], message: str) -> Answer:
    try:
        # In a thread of its own, since the caller may be inside an event loop, as in a notebook.
        with ThreadPool(1) as thread:
            return thread.apply(lambda: asyncio.run(work))
    except _FAILURES as error:
        cause = str(error).strip().splitlines()[-1].strip().removeprefix("Caused by: ")
        # A mirror's address may hold a password or a token.
        cause = re.sub(r"(?<=://)[^/@\s]*@|(?<=/t/)[^/\s]+", "***", cause)
        raise ToolchainError(
            f"{message}: {cause} (check the network, or set BPFSPILL_MIRROR)"
        ) from None

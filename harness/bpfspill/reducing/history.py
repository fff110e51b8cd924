"""Finds the first release that has a fault, among those that are installed."""

from contextlib import suppress
from typing import NamedTuple

from bpfspill.llvm.toolchains import resolve, store
from bpfspill.reducing.kept import KeptFault, Source
from bpfspill.system.errors import ToolchainError


class History(NamedTuple):
    first_bad: str
    # None if no older release at hand compiles the source without the fault.
    last_good: str | None


def installed_releases() -> dict[int, str]:
    """The newest version of each, oldest release first."""
    return {store.version_key(version)[0]: version for version in store.installed()}


def history_of(fault: KeptFault, source: Source) -> History:
    """Goes back from the faulty release while the fault is there. Nothing is fetched."""
    first_bad = fault.bad.version
    for release, version in reversed(installed_releases().items()):
        with suppress(ToolchainError):
            if release >= fault.bad.release:
                continue
            older = resolve(version)
            if not fault.on(older, source):
                break
            # An older good compiler stays the measure of a stack that has grown.
            if not fault._replace(bad=older, good=fault.good if fault.grows else None).shown_by(
                source
            ):
                return History(first_bad, older.version)
            first_bad = older.version
    return History(first_bad, None)

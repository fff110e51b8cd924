"""Reads what --llvm takes, without touching any compiler."""

import os
import re
from collections.abc import Callable, Iterable

from bpfmodel.profile import OLDEST_RELEASE
from bpfspill.system.errors import InputError

# Has both clang and llc, and is the LLVM inside llvmlite 0.48 to 0.50.
DEFAULT_RELEASE = "22.1.0"

Spec = str | int | os.PathLike[str]
Specs = Spec | Iterable[Spec] | None


def split_specs(specs: Specs, latest_major: Callable[[], int]) -> list[str]:
    """One spec for each toolchain: comma lists are split and ranges spelled out."""
    if specs is None:
        return [DEFAULT_RELEASE]
    found: list[str] = []
    for given in [specs] if isinstance(specs, str | int | os.PathLike) else specs:
        if isinstance(given, os.PathLike):
            found.append(os.path.abspath(given))  # noqa: PTH100  # pathlib slows the start-up.
            continue
        for item in map(str.strip, str(given).split(",")):
            if not item:
                raise InputError(f"--llvm {given!r} has an empty item")
            found.extend(_range(item, latest_major))
    return list(dict.fromkeys(found))


def major_of(spec: str) -> int | None:
    """The major release, if the spec is a version such as 22 or 22.1.5."""
    if not (match := re.fullmatch(r"([0-9]{1,3})(\.[0-9]{1,3}){0,2}", spec)):
        return None
    if int(match[1]) < OLDEST_RELEASE:
        raise InputError(f"LLVM {spec} is older than {OLDEST_RELEASE}, the oldest supported")
    return int(match[1])


def _range(item: str, latest_major: Callable[[], int]) -> list[str]:
    match = re.fullmatch(r"([0-9]{1,3})\.\.([0-9]{1,3}|latest)", item.lower())
    if not match:
        return [item]
    last = latest_major() if match[2] == "latest" else int(match[2])
    if int(match[1]) > last:
        raise InputError(f"the release range {item} is empty")
    return [str(major) for major in range(int(match[1]), last + 1)]

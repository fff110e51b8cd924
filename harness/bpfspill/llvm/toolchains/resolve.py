"""Turns what --llvm takes into toolchains."""

import shutil
from pathlib import Path

from bpfmodel.profile import NEWEST_RELEASE
from bpfspill.llvm.specs import DEFAULT_RELEASE, Specs, major_of, split_specs
from bpfspill.llvm.toolchains import probe, store
from bpfspill.llvm.toolchains.toolchain import Toolchain, find_tool
from bpfspill.system.errors import ToolchainError

# The build that a bare major means, where it matters. The half copy is undefined behaviour inside
# the compiler, and 9.0.0, which the corpus records, crashes on it where 9.0.1 goes on.
_PINNED = ("9.0.0", DEFAULT_RELEASE)


def expand_specs(specs: Specs) -> list[str]:
    """One spec for each toolchain: comma lists are split and ranges spelled out."""
    return split_specs(specs, lambda: store.version_key(_latest())[0])


def resolve_all(specs: Specs) -> list[Toolchain]:
    resolved = [resolve(spec) for spec in expand_specs(specs)]
    return list({toolchain.spec: toolchain for toolchain in resolved}.values())


def resolve(spec: str | int | Path = DEFAULT_RELEASE) -> Toolchain:
    """The toolchain that one release, command or path names. A release is fetched if need be."""
    name = str(spec)
    if name.lower() == "latest":
        return _release(_latest())
    if not isinstance(spec, Path) and major_of(name):
        return _release(name)
    return _local(name)


def _latest() -> str:
    """Always asks the channel: with no answer, an older release must not pass for the latest."""
    from bpfspill.llvm.toolchains import conda_forge

    offers = conda_forge.offers()
    return offers[-1].version if offers else str(NEWEST_RELEASE)


def _release(wanted: str) -> Toolchain:
    wanted = next((pinned for pinned in _PINNED if store.matches(pinned, wanted)), wanted)
    present = [version for version in store.installed() if store.matches(version, wanted)]
    with_llc = [version for version in present if find_tool(_programs(version), "llc")]
    if present:
        version = (with_llc or present)[-1]
    else:
        from bpfspill.llvm.toolchains import conda_forge

        offer = conda_forge.choose(wanted)
        conda_forge.install(offer)
        version = offer.version
    clang, llc = (find_tool(_programs(version), name) for name in ("clang", "llc"))
    if not clang:
        raise ToolchainError(
            f"LLVM {version} has lost its clang; run `bpfspill toolchains remove {version}`"
        )
    identity = probe.fingerprint([clang, llc] if llc else [clang])
    return Toolchain(version, clang, llc, False, identity, probe.abilities(clang, True, identity))


def _programs(version: str) -> Path:
    return store.store_folder() / version / "bin"


def _local(name: str) -> Toolchain:
    command = None if "/" in name else shutil.which(name)
    path = Path(command or name).expanduser().absolute()
    if not path.exists():
        raise ToolchainError(f"no compiler {name!r}: it is not a release, a command or a path")
    program = _program_in(path) if path.is_dir() else path
    is_clang, version, binary = probe.identify(program)
    companion = _companion(program, "llc" if is_clang else "clang", version)
    if is_clang:
        clang, llc = program, companion
    else:
        major = min(store.version_key(version)[0], NEWEST_RELEASE)
        clang, llc = companion or _release(str(major)).clang, program
    identity = probe.fingerprint([binary, clang, *([llc] if llc else [])])
    abilities = probe.abilities(program, is_clang, identity)
    return Toolchain(str(path), clang, llc, not is_clang, identity, abilities)


def _program_in(folder: Path) -> Path:
    for name in ("clang", "llc"):
        if program := find_tool(folder / "bin", name) or find_tool(folder, name):
            return program
    raise ToolchainError(f"{folder} holds no clang and no llc")


def _companion(program: Path, name: str, version: str) -> Path | None:
    """The other tool of the same build: beside this one, and of the same version."""
    for folder in (program.resolve().parent, program.parent):
        candidate = find_tool(folder, name, version.partition(".")[0])
        if candidate and probe.version_of(candidate) == version:
            return candidate
    return None

"""A compiler that is ready to run."""

from pathlib import Path
from typing import NamedTuple


class Abilities(NamedTuple):
    """What the backend was seen to do when probed."""

    version: str
    default_cpu: str
    cpus: list[str]
    # The -mllvm options that it knows among those that matter here, without their dashes.
    options: list[str]
    misaligned_feature: bool
    # The name of the pass that lays out the frame.
    frame_pass: str
    layout_remarks: bool
    # Given IR, the oldest clang prints no remarks and exits at the first backend error.
    reports_on_ir: bool

    @property
    def assertions(self) -> bool:
        return "debug-only" in self.options


class Toolchain(NamedTuple):
    # Resolves to this toolchain again: a full version if it was fetched, else an absolute path.
    spec: str
    clang: Path
    llc: Path | None
    # Whether llc, and not clang, generates the code. Then clang is only its front end.
    llc_is_backend: bool
    # Changes when any of its programs or libraries does.
    fingerprint: str
    abilities: Abilities

    @property
    def version(self) -> str:
        return self.abilities.version

    @property
    def release(self) -> int:
        return int(self.version.partition(".")[0])

    def tool(self, name: str) -> Path | None:
        """Another LLVM program that came with it, such as llvm-objdump."""
        return find_tool((self.llc or self.clang).parent, name, str(self.release))


def find_tool(folder: Path, name: str, suffix: str = "") -> Path | None:
    """`name-SUFFIX`, else plain `name`; with no suffix given, also the highest `name-N`."""
    if suffix:
        candidates = [folder / f"{name}-{suffix}", folder / name]
    else:
        numbered = [*folder.glob(f"{name}-[0-9]"), *sorted(folder.glob(f"{name}-[0-9][0-9]"))]
        candidates = [folder / name, *reversed(numbered)]
    return next((path for path in candidates if path.is_file()), None)

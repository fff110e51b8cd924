"""What decides which miscompiles a compile can have, and the cheap way to get its IR."""

# pathlib is slow to import.
# ruff: noqa: PTH118, PTH123, PTH208
import os
from typing import BinaryIO, NamedTuple

from bpfmodel.behaviours import DUMPS_IR_TO_FILES, Behaviour
from bpfmodel.profile import Profile
from bpfspill.llvm.arguments import Arguments

_BLOCK_BYTES = 1 << 18
_LONGEST_SHORT_JUMP = (1 << 14) - 1


class Backend(NamedTuple):
    profile: Profile
    alu32: bool
    # A function that is marked optnone is not optimised either way.
    optimises: bool = True
    # Whether copies of any size become the MEMCPY pseudo.
    in_order: bool = False
    # Whether it may have been built between the release before and this one.
    is_snapshot: bool = False
    # At v4, a jump over more instructions than this is rewritten to use gotol.
    longest_short_jump: int = _LONGEST_SHORT_JUMP

    @classmethod
    def of(cls, profile: Profile, arguments: Arguments, is_snapshot: bool = False) -> "Backend":
        """`arguments` are those of the step that generates the code."""
        bound = arguments.backend_option("gotol-abs-low-bound") or ""
        return cls(
            profile,
            alu32=profile.alu32 or arguments.asks_for_alu32,
            optimises=arguments.level not in ("", "0"),
            in_order=arguments.has_backend_switch("bpf-expand-memcpy-in-order"),
            is_snapshot=is_snapshot,
            longest_short_jump=int(bound) if bound.isdigit() else _LONGEST_SHORT_JUMP,
        )

    def has(self, behaviour: Behaviour) -> bool:
        return self.profile.has(behaviour)

    def may_have(self, behaviour: Behaviour) -> bool:
        return self.has(behaviour) or (
            self.is_snapshot and behaviour.last == self.profile.release - 1
        )

    @property
    def jmp32(self) -> bool:
        return self.profile.cpu not in ("v1", "v2")

    @property
    def has_long_jumps(self) -> bool:
        return self.profile.cpu not in ("v1", "v2", "v3")

    @property
    def sign_extending_loads(self) -> bool:
        return self.profile.cpu not in ("v1", "v2", "v3")


def dump_flags(backend: Backend, folder: str) -> list[str]:
    """Has a compile write its optimised IR into the folder as well. Empty where it can't.

    The passes that follow this one add no copy, load, compare or call.
    """
    if not (backend.optimises and backend.has(DUMPS_IR_TO_FILES)):
        return []
    return ["-mllvm", "-print-after=constmerge", "-mllvm", f"-ir-dump-directory={folder}"]


def read_dump(folder: str) -> str | None:
    """The IR up to its metadata, which is most of it. None if the compile wrote none."""
    names = os.listdir(folder)
    if len(names) != 1:
        return None
    with open(os.path.join(folder, names[0]), "rb") as file:
        return read_up_to_metadata(file)


def read_up_to_metadata(ir: BinaryIO) -> str:
    blocks = []
    while (block := ir.read(_BLOCK_BYTES)) and b"\n!" not in block:
        blocks.append(block)
    return b"".join([*blocks, block]).partition(b"\n!")[0].decode(errors="surrogateescape")

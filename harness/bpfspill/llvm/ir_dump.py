"""Gets IR out of a compile, for far less than a second one would cost."""

# bpfspill-cc needs this before it starts clang, and pathlib and typing are slow to import.
# ruff: noqa: PTH118, PTH123, PTH208
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

_BLOCK_BYTES = 1 << 18
# The passes that follow this one add no copy, load, compare or call.
OPTIMISED = "-print-after=constmerge"
# Before inlining and the loop passes. It is the last time that the whole module is printed at once.
EARLY = "-print-before=always-inline"
_ENDINGS = {OPTIMISED: "-ConstantMergePass-after.ll", EARLY: "-AlwaysInlinerPass-before.ll"}


def dump_flags(folder: str, *moments: str) -> list[str]:
    """Has a compile that optimises write its IR into the folder as well: see DUMPS_IR_TO_FILES."""
    options = (*moments, f"-ir-dump-directory={folder}")
    return [word for option in options for word in ("-mllvm", option)]


def read_dump(folder: str, moment: str) -> str | None:
    """The IR up to its metadata, which is most of it. None if the compile wrote none."""
    names = [name for name in os.listdir(folder) if name.endswith(_ENDINGS[moment])]
    if len(names) != 1:
        return None
    with open(os.path.join(folder, names[0]), "rb") as file:
        return read_up_to_metadata(file)


def read_up_to_metadata(ir: "BinaryIO") -> str:
    blocks = []
    while (block := ir.read(_BLOCK_BYTES)) and b"\n!" not in block:
        blocks.append(block)
    return b"".join([*blocks, block]).partition(b"\n!")[0].decode(errors="surrogateescape")

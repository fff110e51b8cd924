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
# Each function after inlining, just before its loop passes. A dump for each loop can cost far more.
EARLY = "-print-before=reassociate"


def dump_flags(folder: str, *moments: str) -> list[str]:
    """Has a compile that optimises write its IR into the folder as well: see DUMPS_IR_TO_FILES."""
    options = (*moments, f"-ir-dump-directory={folder}")
    return [word for option in options for word in ("-mllvm", option)]


def read_dump(folder: str) -> str | None:
    """The optimised IR up to its metadata, which is most of it. None if the compile wrote none."""
    texts = _read(folder, "-ConstantMergePass-after.ll")
    return texts[0] if len(texts) == 1 else None


def read_early_dumps(folder: str) -> str:
    """The functions, in no order. One that the optimiser has gone over again is there twice."""
    return "".join(_read(folder, "-ReassociatePass-before.ll"))


def _read(folder: str, ending: str) -> list[str]:
    texts = []
    for name in os.listdir(folder):
        if name.endswith(ending):
            with open(os.path.join(folder, name), "rb") as file:
                texts.append(read_up_to_metadata(file))
    return texts


def is_about_printing(backend_option: str) -> bool:
    """Whether it would change what a dump holds or where it goes."""
    return "print" in backend_option or "dump" in backend_option


def read_up_to_metadata(ir: "BinaryIO") -> str:
    blocks = []
    while (block := ir.read(_BLOCK_BYTES)) and b"\n!" not in block:
        blocks.append(block)
    return b"".join([*blocks, block]).partition(b"\n!")[0].decode(errors="surrogateescape")

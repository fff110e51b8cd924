"""Where the zero-extension peephole breaks the function."""

from collections import Counter

from bpfmodel.allocate.extensions import Extension
from bpfmodel.mir import Function, Reg


def erases_live_value(function: Function, extensions: list[Extension]) -> Extension | None:
    """The first removal that erases a move or a left shift which something else still reads.

    BPFMIPeephole::eliminateZExtSeq doesn't look for other readers, such as the shift that
    sign-extends the same value. The compiler then crashes on a register that nothing defines.
    """
    readers = Counter(
        use.number
        for block in function.blocks
        for instr in block.instrs
        for use in instr.uses
        if isinstance(use, Reg) and use.bank == "%"
    )
    for extension in extensions:
        if extension.shifts and not extension.stays_because:
            erased = (extension.move, extension.shifts[0])
            if any(readers[instr.defs[0].number] > 1 for instr in erased):
                return extension
    return None

"""The jump whose distance doesn't fit its 16 bits, which the assembler cuts off without a word.

Such a jump lands a multiple of 65,536 instructions from its label. In a function shorter than that,
it leaves the function. In a longer one it is told by the labels in the symbol table.
"""

from collections.abc import Iterator

from bpfspill.core.faults import Fault, Kind
from bpfspill.llvm.formats.elf import BpfObject, ObjectFunction
from bpfspill.llvm.formats.instructions import CALL, EXIT, JMP, JMP32, SLOT_BYTES, jump_distance

_WRAP = 1 << 16
# The upper bits of these opcodes, whatever the source bit says.
_NOT_JUMPS = (CALL >> 4, EXIT >> 4)


def wrapped_jumps(elf: BpfObject) -> list[Fault]:
    """With source lines, if the object has them."""
    long_ones = [each for each in elf.functions.values() if len(each.instructions) > _WRAP // 2]
    if not long_ones:
        return []
    from bpfspill.llvm.formats.btf import Btf

    btf, faults = Btf(elf), []
    for function in long_ones:
        for index, target in _wrapped(elf, function):
            message = f"a jump over {abs(target - index):,} instructions wraps around"
            line = btf.line_of(function, index)
            place = (line.file, line.line) if line else ("", 0)
            faults.append(Fault(Kind.WRAPPED_JUMP, function.name, message, *place))
            break
    return faults


def _wrapped(elf: BpfObject, function: ObjectFunction) -> Iterator[tuple[int, int]]:
    """Each such jump's index, and the index that it was meant to reach."""
    length = len(function.instructions)
    landings = {
        index: index + 1 + jump_distance(each)
        for index, each in enumerate(function.instructions)
        if each.opcode & 7 in (JMP, JMP32) and each.opcode >> 4 not in _NOT_JUMPS
    }
    labels = {
        (symbol.value - function.start) // SLOT_BYTES
        for symbol in elf.symbol_table
        if symbol.section == function.section and symbol.name.startswith("LBB")
    }
    unreached = labels - set(landings.values())
    for index, landing in landings.items():
        for target in range(landing % _WRAP, length + 1, _WRAP):
            leaves = not 0 <= landing <= length
            is_meant = target in (unreached if landing in labels else labels)
            if target != landing and (leaves or is_meant):
                yield index, target

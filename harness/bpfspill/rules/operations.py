"""Compares the model of free casts with truncated operations."""

from collections.abc import Iterator

from bpfmodel.profile import Profile
from bpfmodel.rules.operations import Truncation, operation_bits
from bpfspill.llvm.formats.ir import Instruction
from bpfspill.rules.comparison import Comparison
from bpfspill.rules.ir_accesses import IrAccesses
from bpfspill.rules.machine_code import MachineCode

_SHRINKABLE = ("add", "sub", "mul", "and", "or", "xor")


def compare_operations(ir: IrAccesses, real: MachineCode, profile: Profile) -> Iterator[Comparison]:
    """Each operation on two 64-bit arguments that nothing else reads."""
    for operation in ir.function.instructions:
        if operation.opcode not in _SHRINKABLE:
            continue
        names = [operand.value for operand in operation.operands]
        if not all(name in ir.registers and len(ir.function.users(name)) == 1 for name in names):
            continue
        if operation.type.bits != 64 or not (truncation := _truncation(ir, operation)):
            continue
        registers = {ir.registers[name] for name in names}
        selected = [i for i in real.instrs if set(map(real.argument, i.uses)) == registers]
        if len(selected) == 1:
            suffix = "_32" if operation_bits(truncation, profile) == 32 else ""
            expected = f"{operation.opcode.upper()}_rr{suffix}"
            yield Comparison("operations", str(operation), expected, selected[0].opcode)


def _truncation(ir: IrAccesses, operation: Instruction) -> Truncation | None:
    users = ir.function.users(operation.result)
    casts = [user for user in users if user.opcode == "trunc" and user.block == operation.block]
    if len(casts) != 1 or casts[0].type.bits not in (8, 16, 32):
        return None
    readers = ir.function.users(casts[0].result)
    others = [user for user in users if user not in casts]
    if not readers or not all(map(ir.takes_whole, others + readers)):
        return None
    stores = [reader.opcode == "store" for reader in readers]
    is_local = all(reader.block == operation.block for reader in readers)
    stored_then_passed = is_local and len(stores) > 1 and stores[0] and not any(stores[1:])
    return Truncation(casts[0].type.bits, bool(others), stored_then_passed)

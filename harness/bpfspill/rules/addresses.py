"""Compares the addressing model with each access whose address is known in full."""

from collections.abc import Iterator

from bpfmodel.profile import Profile
from bpfmodel.rules.addresses import Address, Step, select_address
from bpfspill.llvm.formats.ir import Function, Instruction
from bpfspill.rules.comparison import Comparison
from bpfspill.rules.ir_accesses import IrAccess, IrAccesses
from bpfspill.rules.machine_code import MachineCode

# Well below the number of uses at which CodeGenPrepare stops looking.
_MAX_SHARED_USES = 8


def compare_addresses(ir: IrAccesses, real: MachineCode, profile: Profile) -> Iterator[Comparison]:
    for (kind, place), accesses in ir.by_place.items():
        addresses = [_address(ir.function, access) for access in accesses]
        known = [address for address in addresses if address]
        selected = real.accesses[kind, place]
        # The combiner merges and drops accesses, and the rule says nothing of that.
        if len(known) == len(accesses) == len(selected):
            expected = sorted(str(select_address(address, profile)) for address in known)
            observed = sorted(str(access.address) for access in selected)
            for pair in zip(expected, observed, strict=True):
                yield Comparison("addresses", f"the {kind} at {place}", *pair)


def _address(function: Function, access: IrAccess) -> Address | None:
    steps: list[Step] = []
    for step in access.steps:
        source = step.instruction
        is_earlier = source.block not in ("", access.instruction.block)
        if is_earlier and not _is_worth_sinking(function, source, bool(step.strides)):
            return None
        if source.block and not step.strides and not step.offset and _is_needless(source):
            return None
        if step.strides and _has_offset_before_index(source):
            return None
        if step.strides or step.offset:
            steps.append(Step(sum(step.strides), step.offset, is_earlier))
    # In any other shape the combiner reassociates the sum, depending on who else uses its parts.
    if any(step.offset for step in steps[:-1]) or any(step.scale for step in steps[1:]):
        return None
    return Address(access.base.startswith("@"), tuple(steps))


def _is_needless(cast: Instruction) -> bool:
    """Whether the optimiser would have removed this empty step. CodeGenPrepare stops there."""
    pointer, *indices = cast.operands
    if not pointer.value.startswith("%"):
        return True
    if cast.opcode == "getelementptr":  # With typed pointers it stands for a bitcast.
        return len(indices) < 2 or pointer.type.text.startswith("ptr")
    return pointer.type == cast.type


def _has_offset_before_index(source: Instruction) -> bool:
    indices = [operand.integer for operand in source.operands[1:]]
    return any(indices[: indices.index(None)])


def _is_worth_sinking(function: Function, source: Instruction, has_index: bool) -> bool:
    """Whether CodeGenPrepare's test of profit is sure to pass."""
    users = function.users(source.result)
    if len(users) == 1:
        return True
    return (
        not has_index
        and len(users) <= _MAX_SHARED_USES
        and all(
            user.opcode == "load"
            or (user.opcode == "store" and user.operands[0].value != source.result)
            for user in users
        )
    )

"""Holds the addressing model against each access whose address is known in full."""

from collections.abc import Iterator

from bpfmodel.profile import Profile
from bpfmodel.rules.addresses import Address, Step, select_address
from bpfspill.llvm.formats.ir.tokens import integer
from bpfspill.rules.comparison import Comparison
from bpfspill.rules.ir_accesses import IrAccess, IrAccesses
from bpfspill.rules.ir_code import Code, Instruction
from bpfspill.rules.machine_code import MachineCode

# Well below the number of uses at which CodeGenPrepare stops looking.
_MAX_SHARED_USES = 8


def compare_addresses(ir: IrAccesses, real: MachineCode, profile: Profile) -> Iterator[Comparison]:
    for (kind, place), accesses in ir.by_place.items():
        addresses = [_address(ir.code, access) for access in accesses]
        known = [address for address in addresses if address]
        selected = real.accesses[kind, place]
        # The combiner merges and drops accesses, and the rule says nothing of that.
        if len(known) == len(accesses) == len(selected):
            expected = sorted(str(select_address(address, profile)) for address in known)
            observed = sorted(str(access.address) for access in selected)
            for pair in zip(expected, observed, strict=True):
                yield Comparison("addresses", f"the {kind} at {place}", *pair)


def _address(code: Code, access: IrAccess) -> Address | None:
    steps: list[Step] = []
    for step, source in access.links:
        is_earlier = source is not None and source.block != access.instruction.block
        if source and is_earlier and not _is_worth_sinking(code, source, bool(step.strides)):
            return None
        if source and not step.strides and not step.offset and _is_needless(source):
            return None
        if source and step.strides and _has_offset_before_index(source):
            return None
        if step.strides or step.offset:
            steps.append(Step(sum(step.strides), step.offset, is_earlier))
    # In any other shape the combiner reassociates the sum, depending on who else uses its parts.
    if any(step.offset for step in steps[:-1]) or any(step.scale for step in steps[1:]):
        return None
    return Address(access.base.startswith("@"), tuple(steps))


def _is_needless(cast: Instruction) -> bool:
    """Whether the optimiser would have removed this empty step. CodeGenPrepare stops there."""
    pointer, *indices = cast.parts.operands
    if not pointer.text.startswith("%"):
        return True
    if cast.opcode == "getelementptr":  # With typed pointers it stands for a bitcast.
        return len(indices) < 2 or "*" not in cast.text
    before, _, after = cast.text.partition(", !")[0].rpartition(" to ")
    return before == f" {after} {pointer.text}"


def _has_offset_before_index(source: Instruction) -> bool:
    indices = [integer(operand.text) for operand in source.parts.operands[1:]]
    return any(indices[: indices.index(None)])


def _is_worth_sinking(code: Code, source: Instruction, has_index: bool) -> bool:
    """Whether CodeGenPrepare's test of profit is sure to pass."""
    users = code.users[source.name]
    if len(users) == 1:
        return True
    return (
        not has_index
        and len(users) <= _MAX_SHARED_USES
        and all(
            user.opcode == "load"
            or (user.opcode == "store" and user.parts.operands[0].text != source.name)
            for user in users
        )
    )

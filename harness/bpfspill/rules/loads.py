"""Holds the model of free casts against loads and truncated operations.

A rule applies only if each use takes the value whole, so that no other combine has a say.
"""

import re
from collections.abc import Iterator
from itertools import product

from bpfmodel.profile import Profile
from bpfmodel.rules.loads import Load, Uses, select_load
from bpfmodel.rules.refusals import ARGUMENT_REGISTERS
from bpfmodel.rules.target import operation_bits
from bpfspill.rules.comparison import Comparison
from bpfspill.rules.ir_accesses import IrAccess, IrAccesses
from bpfspill.rules.ir_code import Instruction, is_scalar
from bpfspill.rules.machine_code import MachineCode

_CASTS = ("zext", "sext", "trunc")
_SHRINKABLE = ("add", "sub", "mul", "and", "or", "xor")
_EXTENDED = re.compile(r"\b(?:signext|zeroext|returned)\b")
_ANYWHERE = [Uses(*ways) for ways in product((False, True), repeat=3)]


def compare_loads(ir: IrAccesses, real: MachineCode, profile: Profile) -> Iterator[Comparison]:
    for (kind, place), (access, *others) in ir.by_place.items():
        if kind != "load" or others or ir.may_be_forwarded(access.instruction):
            continue
        predictions = {select_load(load, profile) for load in _readings(ir, access)}
        if len(predictions) != 1:
            continue
        (expected,) = predictions
        if profile.big_endian:  # The low bytes of a narrowed load come last.
            place = place._replace(offset=place.offset + (access.bits - expected.bits) // 8)
        if len(selected := real.accesses[kind, place]) == 1:
            observed = real.selected_load(selected[0].instr)
            yield Comparison("loads", f"the load at {place}", expected, observed)


def compare_operations(ir: IrAccesses, real: MachineCode, profile: Profile) -> Iterator[Comparison]:
    """Each truncated operation on two 64-bit arguments that nothing else reads."""
    code = ir.code
    for instruction in code.instructions:
        if instruction.opcode not in _SHRINKABLE:
            continue
        names = [operand.text for operand in instruction.parts.operands]
        if not all(name in ir.registers and len(code.users[name]) == 1 for name in names):
            continue
        users = code.users[instruction.name]
        casts = [user for user in users if user.opcode == "trunc"]
        if instruction.parts.type.bits != 64 or len(casts) != 1:
            continue
        (cast,) = casts
        ends = [*(user for user in users if user is not cast), *code.users[cast.name]]
        if cast.block != instruction.block or not all(_takes_whole(ir, end) for end in ends):
            continue
        registers = {ir.registers[name] for name in names}
        selected = [i for i in real.instrs if set(map(real.argument, i.uses)) == registers]
        if code.users[cast.name] and len(selected) == 1:
            bits = operation_bits(cast.parts.type.bits, len(users) > 1, profile)
            expected = f"{instruction.opcode.upper()}_rr{'_32' if bits == 32 else ''}"
            yield Comparison("operations", str(instruction), expected, selected[0].opcode)


def _readings(ir: IrAccesses, access: IrAccess) -> list[Load]:
    """Each thing that the load may be by the time of selection; none if the rule doesn't apply."""
    code, load = ir.code, access.instruction
    casts = [user for user in code.users[load.name] if user.opcode in _CASTS]
    users = [user for user in code.users[load.name] if user not in casts]
    cast_users = [user for cast in casts for user in code.users[cast.name]]
    ends = [user for user in cast_users if not _passes_on(ir, user)]
    if len(casts) > 1 or not (cast_users if casts else users):
        return []
    if not all(_takes_whole(ir, end) for end in users + ends):
        return []
    stored_later = any(user.opcode == "store" and user.block != load.block for user in users)
    plain = Load(access.bits, load.is_volatile, _where(users, load), stored_later)
    if not casts:
        return [plain]
    (cast,) = casts
    if cast.parts.type.bits not in (8, 16, 32, 64):
        return []
    before = code.users[load.name][: code.users[load.name].index(cast)]
    plain = plain._replace(
        cast=cast.opcode,
        cast_bits=cast.parts.type.bits,
        cast_is_later=cast.block != load.block,
        passed_first=cast.block == load.block and _where(before, load).passed,
    )
    places = [_where(ends, load)] if ends == cast_users else _ANYWHERE
    return [plain._replace(cast_uses=uses) for uses in places]


def _where(users: list[Instruction], load: Instruction) -> Uses:
    stores = [user.opcode == "store" for user in users if user.block == load.block]
    return Uses(any(stores), not all(stores), len(stores) < len(users))


def _takes_whole(ir: IrAccesses, user: Instruction) -> bool:
    """Whether it needs every bit of its operands, and asks for no extension of them."""
    if user.opcode == "ret":
        return not _EXTENDED.search(ir.code.function.header.partition("@")[0])
    if user.is_plain_call:
        arguments = user.parts.operands
        fit = len(arguments) <= ARGUMENT_REGISTERS and all(is_scalar(a.type) for a in arguments)
        # A direct call takes these attributes from its callee too; clang writes them on both.
        return fit and not _EXTENDED.search(" ".join(argument.text for argument in arguments))
    return user.opcode == "store" and user.is_whole_access and not ir.is_entangled(user)


def _passes_on(ir: IrAccesses, user: Instruction) -> bool:
    """Whether it makes a pointer that stays one. CodeGenPrepare moves these between blocks."""
    if user.opcode != "inttoptr" or user.parts.operands[0].type.bits != 64:
        return False
    seen, pending = {user}, [user]
    while pending:
        for reader in set(ir.code.users[pending.pop().name]) - seen:
            if reader.opcode in ("getelementptr", "bitcast"):
                seen.add(reader)
                pending.append(reader)
            elif reader.opcode not in ("load", "icmp", "phi") and not _takes_whole(ir, reader):
                return False
    return ir.code.is_needed(user)

"""Compares the model of free casts with loads.

It applies only if each use takes the value whole, so that no other combine changes the load.
"""

from collections.abc import Iterator
from itertools import product

from bpfmodel.profile import Profile
from bpfmodel.rules.loads import Load, Uses, select_load
from bpfspill.llvm.formats.ir import Instruction
from bpfspill.rules.comparison import Comparison
from bpfspill.rules.ir_accesses import IrAccess, IrAccesses
from bpfspill.rules.ir_flow import is_needed
from bpfspill.rules.machine_code import MachineCode

_CASTS = ("zext", "sext", "trunc")
_ANYWHERE = [Uses(*ways) for ways in product((False, True), repeat=3)]


def compare_loads(ir: IrAccesses, real: MachineCode, profile: Profile) -> Iterator[Comparison]:
    for (kind, place), (access, *others) in ir.by_place.items():
        if kind != "load" or others or access.instruction in ir.after_store:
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


def _readings(ir: IrAccesses, access: IrAccess) -> list[Load]:
    """Each thing that the load may be by the time of selection; none if the rule doesn't apply."""
    function, load = ir.function, access.instruction
    casts = [user for user in function.users(load.result) if user.opcode in _CASTS]
    users = [user for user in function.users(load.result) if user not in casts]
    cast_users = [user for cast in casts for user in function.users(cast.result)]
    ends = [user for user in cast_users if not _passes_on(ir, user)]
    if len(casts) > 1 or not (cast_users if casts else users):
        return []
    if not all(ir.takes_whole(end) for end in users + ends):
        return []
    stored_later = any(user.opcode == "store" and user.block != load.block for user in users)
    plain = Load(access.bits, load.is_volatile, _where(users, load), stored_later)
    if not casts:
        return [plain]
    (cast,) = casts
    if cast.type.bits not in (8, 16, 32, 64):
        return []
    events = {cast: "cast"} | {user: "pass" for user in users if user.opcode != "store"}
    events |= {user: "pass cast" for user in ends if user.opcode != "store"}
    local = sorted((user for user in events if user.block == load.block), key=lambda i: i.span)
    plain = plain._replace(
        cast=cast.opcode,
        cast_bits=cast.type.bits,
        cast_is_later=cast.block != load.block,
        order=tuple(dict.fromkeys(events[user] for user in local)),
    )
    places = [_where(ends, load)] if ends == cast_users else _ANYWHERE
    return [plain._replace(cast_uses=uses) for uses in places]


def _where(users: list[Instruction], load: Instruction) -> Uses:
    stores = [user.opcode == "store" for user in users if user.block == load.block]
    return Uses(any(stores), not all(stores), len(stores) < len(users))


def _passes_on(ir: IrAccesses, user: Instruction) -> bool:
    """Whether it makes a pointer that stays one. CodeGenPrepare moves these between blocks."""
    if user.opcode != "inttoptr" or user.operands[0].type.bits != 64:
        return False
    seen, pending = {user}, [user]
    while pending:
        for reader in set(ir.function.users(pending.pop().result)) - seen:
            if reader.opcode in ("getelementptr", "bitcast"):
                seen.add(reader)
                pending.append(reader)
            elif reader.opcode not in ("load", "icmp", "phi") and not ir.takes_whole(reader):
                return False
    return is_needed(ir.function, user)

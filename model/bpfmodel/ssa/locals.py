"""Predicts StackColoring: locals that are never alive together share a place.

A local comes to life at its first use after the marker that starts it. If its markers are
irregular, because there are several or it is used outside them, it comes to life at the marker.
Two locals conflict when one comes to life while the other may be alive. Largest first, each takes
in all the later ones that it has no conflict with. Sets of locals are bit masks.
"""

from typing import Final, NamedTuple

from bpfmodel.machine.code import SLOT, Block, Operand
from bpfmodel.machine.flow import depth_first
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import LIFETIME_END, LIFETIME_START
from bpfmodel.profile import OutsideModel

_SMALLEST_WORTH_MERGING: Final = 16


class _Event(NamedTuple):
    local: int
    is_birth: bool


def merge_locals(function: MachineFunction) -> None:
    sizes = [local.size for local in function.objects.values()]
    if not sizes:
        return
    if 0 in sizes:
        raise OutsideModel(f"{function.name} has a local whose size is only known at run time")
    mentions = {block: _mentions(block) for block in depth_first(function)}
    if len(sizes) > 1 and sum(sizes) >= _SMALLEST_WORTH_MERGING:
        homes = _merge(function, _conflicts(_events(mentions)))
        for block in function.blocks if homes else []:
            for operand in _mentions(block):
                operand.value = homes.get(operand.value, operand.value)
    for operands in mentions.values():
        for operand in operands:
            if operand.instruction.opcode in (LIFETIME_START, LIFETIME_END):
                operand.instruction.erase()


def _mentions(block: Block) -> list[Operand]:
    return [
        o for instruction in block.instructions() for o in instruction.operands if o.kind == SLOT
    ]


def _events(mentions: dict[Block, list[Operand]]) -> dict[Block, list[_Event]]:
    started = ended = irregular = 0
    open_after: dict[Block, int] = {}
    for block, operands in mentions.items():
        opened = 0
        for source in block.predecessors:
            opened |= open_after.get(source, 0)
        for operand in operands:
            local, opcode = 1 << operand.value, operand.instruction.opcode
            if opcode is LIFETIME_START:
                irregular |= started & local
                started, opened = started | local, opened | local
            elif opcode is LIFETIME_END:
                irregular |= ended & local
                ended, opened = ended | local, opened & ~local
            else:
                irregular |= local & ~opened
        open_after[block] = opened

    events: dict[Block, list[_Event]] = {block: [] for block in mentions}
    for block, operands in mentions.items():
        for operand in operands:
            local, opcode = 1 << operand.value, operand.instruction.opcode
            if opcode is LIFETIME_END:
                events[block].append(_Event(operand.value, False))
            elif (opcode is LIFETIME_START) == (local & irregular != 0) and local & (
                started | ended
            ):
                events[block].append(_Event(operand.value, True))
    return events


def _conflicts(events: dict[Block, list[_Event]]) -> dict[int, int]:
    """For each local that ever comes to life, those that may be alive when it does."""
    conflicts: dict[int, int] = {}
    entering = dict.fromkeys(events, 0)
    stale = set(events)
    while stale:
        for block, block_events in events.items():
            if block not in stale:
                continue
            stale.remove(block)
            alive, born = entering[block], 0
            for local, is_birth in block_events:
                bit = 1 << local
                if not is_birth:
                    alive, born = alive & ~bit, born & ~bit
                elif not born & bit:
                    conflicts[local] = conflicts.get(local, 0) | alive
                    alive, born = alive | bit, born | bit
            for successor in block.successors:
                if alive & ~entering[successor]:
                    entering[successor] |= alive
                    stale.add(successor)
    return conflicts


def _merge(function: MachineFunction, conflicts: dict[int, int]) -> dict[int, int]:
    """Returns where each local that has gone now lives."""
    objects = function.objects
    waiting = sorted(sorted(conflicts), key=lambda local: -objects[local].size)
    homes: dict[int, int] = {}
    while waiting:
        host = waiting[0]
        members, rivals = 1 << host, conflicts[host]
        for guest in waiting[1:]:
            if not rivals >> guest & 1 and not conflicts[guest] & members:
                members, rivals = members | 1 << guest, rivals | conflicts[guest]
                homes[guest] = host
                objects[host].align = max(objects[host].align, objects.pop(guest).align)
                objects[host].guests.append(guest)
        waiting = [local for local in waiting if not members >> local & 1]
    return homes

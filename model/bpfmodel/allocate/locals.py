"""Predicts StackColoring, for any function: locals that are never alive together share a place."""

from typing import Final

from bpfmodel.allocate.flow import depth_first, predecessors
from bpfmodel.mir import Function, Local, Slot
from bpfmodel.profile import OutsideModel

_SMALLEST_WORTH_MERGING: Final = 16
_START: Final = "LIFETIME_START"
_END: Final = "LIFETIME_END"

# An instruction's opcode, and a local that it names.
_Mention = tuple[str, int]


def merge_locals(function: Function) -> tuple[dict[int, Local], dict[int, int]]:
    """The frame objects that remain, and the one in which each local now lives."""
    objects = dict(sorted(function.locals.items()))
    homes = {number: number for number in objects}
    sizes = [local.size for local in objects.values()]
    if 0 in sizes:
        raise OutsideModel(f"{function.name} has a local whose size is only known at run time")
    if len(sizes) < 2 or sum(sizes) < _SMALLEST_WORTH_MERGING:
        return objects, homes
    alive, births = _lifetimes(function)
    candidates = sorted([n for n in objects if alive.get(n)], key=lambda n: -objects[n].size)
    for place, host in enumerate(candidates):
        for guest in candidates[place + 1 :]:
            if homes[host] != host or homes[guest] != guest:
                continue
            if not alive[host] & births[guest] and not alive[guest] & births[host]:
                alive[host] |= alive[guest]
                births[host] |= births[guest]
                homes[guest] = host
                align = max(objects[host].align, objects.pop(guest).align)
                objects[host] = Local(objects[host].size, align)
    return objects, homes


def _lifetimes(function: Function) -> tuple[dict[int, int], dict[int, int]]:
    """Where each local may be alive and where it comes to life, as sets of positions."""
    events = _events(function)
    alive_on_entry = _alive_on_entry(function, events)
    alive = dict.fromkeys(function.locals, 0)
    births = dict.fromkeys(function.locals, 0)
    position = 0
    for number, block_events in events.items():
        since = dict.fromkeys(alive_on_entry[number], position)
        born: set[int] = set()
        for opcode, local in block_events:
            position += 1
            if opcode != _END:
                if local not in born:
                    births[local] |= 1 << position
                    born.add(local)
                since.setdefault(local, position)
            elif local in since:
                alive[local] |= (1 << position) - (1 << since.pop(local))
                born.discard(local)
        position += 1
        for local, start in since.items():
            alive[local] |= (1 << position) - (1 << start)
    return alive, births


def _events(function: Function) -> dict[int, list[_Mention]]:
    """Each block's starts and ends of life.

    A local's life starts at its first use, unless its markers are irregular: there are several,
    or it is used outside them. Then it starts at the marker.
    """
    before = predecessors(function)
    mentions: dict[int, list[_Mention]] = {}
    open_after: dict[int, set[int]] = {}
    markers: set[_Mention] = set()
    irregular: set[int] = set()
    for block in depth_first(function):
        mentions[block.number] = [
            (instr.opcode, operand.number)
            for instr in block.instrs
            for operand in instr.uses
            if isinstance(operand, Slot) and operand.number in function.locals
        ]
        opened = {local for source in before[block.number] for local in open_after.get(source, ())}
        for mention in mentions[block.number]:
            opcode, local = mention
            if opcode in (_START, _END):
                if mention in markers:
                    irregular.add(local)
                markers.add(mention)
                (opened.add if opcode == _START else opened.discard)(local)
            elif local not in opened:
                irregular.add(local)
        open_after[block.number] = opened
    marked = {local for _, local in markers}
    return {
        number: [
            (opcode, local)
            for opcode, local in found
            if opcode == _END or (local in marked and (opcode == _START) == (local in irregular))
        ]
        for number, found in mentions.items()
    }


def _alive_on_entry(function: Function, events: dict[int, list[_Mention]]) -> dict[int, set[int]]:
    entering: dict[int, set[int]] = {number: set() for number in events}
    successors = {block.number: block.successors for block in function.blocks}
    pending = list(reversed(events))
    while pending:
        number = pending.pop()
        alive = set(entering[number])
        for opcode, local in events[number]:
            (alive.discard if opcode == _END else alive.add)(local)
        for successor in successors[number]:
            if not alive <= entering[successor]:
                entering[successor] |= alive
                pending.append(successor)
    return entering

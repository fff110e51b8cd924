"""Shrinks a program: fewer steps and held values, then smaller fields and plainer structs."""

from collections.abc import Callable, Collection, Iterator, Sequence

from bpfmodel.case import PLACES
from bpfspill.core.inputs.copy_programs import Field, Member, Program, Record
from bpfspill.core.triage.shrink import Asked


def simpler_programs(
    program: Program, showing: Callable[[Sequence[Program]], Collection[Program]]
) -> Iterator[Program]:
    """The program, and then ever simpler ones that show the fault, until no one change does."""
    asked = Asked(showing, program_complexity)
    yield program
    start = None
    while program != start:
        start = program
        for changes in (_shorter, _smaller, _plainer):
            while simpler := asked.simplest(filter(_is_valid, changes(program))):
                yield (program := simpler)


def program_complexity(program: Program) -> tuple[int, ...]:
    return (
        len(program.steps),
        program.held,
        sum(field.size for field in program.fields),
        sum(PLACES.index(record.kind) for record in program.records),
        sum(record.align + record.lead for record in program.records),
    )


def _is_valid(program: Program) -> bool:
    return bool(program.steps) and all(step.is_valid for step in program.steps)


def _lesser(number: int, least: int) -> list[int]:
    nearer = (least, number // 2, number * 7 // 8, number - 1)
    return [each for each in nearer if least <= each < number]


def _shorter(program: Program) -> Iterator[Program]:
    steps = program.steps
    yield from (program._replace(steps=steps[:at] + steps[at + 1 :]) for at in range(len(steps)))
    yield from (program._replace(held=held) for held in _lesser(program.held, 0))


def _smaller(program: Program) -> Iterator[Program]:
    for field in program.fields:
        for length in _lesser(field.length, 1):
            yield _swapped(program, field, field._replace(length=length))


def _plainer(program: Program) -> Iterator[Program]:
    for record in program.records:
        plainer = [record._replace(kind=kind) for kind in PLACES[: PLACES.index(record.kind)]]
        plainer += [record._replace(lead=lead) for lead in _lesser(record.lead, 0)]
        plainer += [record._replace(align=a) for a in (1, record.align // 2) if record.align > 1]
        yield from (_swapped(program, record, each) for each in plainer)


def _swapped(program: Program, old: Record | Field, new: Record | Field) -> Program:
    def swap(member: Member) -> Member:
        return Member._make(new if part == old else part for part in member)

    steps = (step._replace(dst=swap(step.dst), src=swap(step.src)) for step in program.steps)
    return program._replace(steps=tuple(steps))

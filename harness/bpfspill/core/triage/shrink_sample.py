"""Shrinks a generated program on its tree, so that every candidate is defined C.

One run of the compiler tries many edits, each alone. A second tries together those that worked.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import accumulate, islice
from typing import Any

from bpfspill.core.inputs.generator import tree
from bpfspill.core.inputs.generator.editing import edited, names_in
from bpfspill.core.inputs.samples import Sample

Showing = Callable[[Sequence[Sample]], Collection[Sample]]
_Edit = dict[int, Any]
_REMOVABLE = tree.Statement | tree.Arm


def simpler_samples(sample: Sample, showing: Showing, batch: int) -> Iterator[Sample]:
    """The sample, and then ever shorter ones that show the fault, until no one edit does.

    `showing` gets up to `batch` candidates at a time.
    """
    yield sample
    tried = {sample.text}
    start = None
    while sample is not start:
        start = sample
        for edits in (_statement_edits, _expression_edits):
            for shorter in _with_edits(sample, edits(sample.program), showing, batch, tried):
                yield (sample := shorter)
    for position in reversed(range(len(sample.program.entry.parameters))):
        if (fewer := _without_parameter(sample, position)) and showing([fewer]):
            yield (sample := fewer)


def _with_edits(
    base: Sample, edits: Iterator[_Edit], showing: Showing, batch: int, tried: set[str]
) -> Iterator[Sample]:
    """Edits name the nodes of `base`, so each candidate is made from that, with all kept so far."""
    best: Sample = base
    kept: _Edit = {}

    def candidate(edit: _Edit) -> Sample:
        return Sample(edited(base.program, kept | edit), base.inputs)

    def promising() -> Iterator[tuple[Sample, _Edit]]:
        for edit in edits:
            sample = candidate(edit)
            if len(sample.text) < len(best.text) and sample.text not in tried:
                tried.add(sample.text)
                yield sample, edit

    pending = promising()
    while alone := dict(islice(pending, batch)):
        shown = showing(list(alone))
        good = {sample: edit for sample, edit in alone.items() if sample in shown}
        ranked = [good[sample] for sample in sorted(good, key=_length)]
        # Of two edits of one node, the one that removes more wins.
        joined = list(accumulate(ranked, lambda earlier, later: later | earlier))[1:]
        together = {candidate(edit): edit for edit in _thinned(joined)}
        shown = showing(list(together)) if together else ()
        good |= {sample: edit for sample, edit in together.items() if sample in shown}
        if good:
            best = min(good, key=_length)
            kept |= good[best]
            yield best


def _length(sample: Sample) -> int:
    return len(sample.text)


def _thinned(joined: list[_Edit]) -> list[_Edit]:
    """All of them together, and then about half as many each time."""
    counts = {len(joined) >> halvings for halvings in range(len(joined).bit_length())}
    return [joined[count - 1] for count in sorted(counts)]


def _statement_edits(program: tree.Program) -> Iterator[_Edit]:
    """Long runs of statements go first, and outer ones before inner ones."""
    code = list(tree.nodes((*program.callees, program.entry)))
    bodies: list[Any] = [n for n in code if type(n) is tuple and n and isinstance(n[0], _REMOVABLE)]
    for body in bodies:
        run = len(body) // 2
        while run > 1:
            for start in range(0, len(body), run):
                yield {id(node): () for node in body[start : start + run]}
            run //= 2
        yield from ({id(node): ()} for node in reversed(body))
    for body in bodies:
        yield from ({id(node): plainer} for node in body for plainer in _plainer(node))


def _plainer(node: tree.Statement) -> Iterator[tree.Body]:
    match node:
        case tree.If(_, then, otherwise):
            yield from (then, otherwise)
        case tree.Block(_, body):
            yield body
        case tree.Switch(_, arms):
            yield from (arm.body for arm in arms)
        case tree.Loop(counter, trips):
            yield tree.Assign(counter, trips, declares=True), *node.body
            yield (node._replace(guard=None),)
            yield (node._replace(may_unroll=True),)
        case tree.Atomic(result, _, _, place) if result:
            yield (tree.Assign(result, place, declares=True),)
        case tree.Call(result, _, arguments) if result:
            values = (each for each in arguments if not isinstance(each, tree.Object))
            yield from ((tree.Assign(result, value, declares=True),) for value in values)


def _expression_edits(program: tree.Program) -> Iterator[_Edit]:
    """An expression gives way to an operand, to a parameter, which no compiler knows, or to 1."""
    for function in (program.entry, *program.callees):
        unknown = [each for each in function.parameters if isinstance(each, tree.Variable)][:1]
        for node in tree.nodes(function.body):
            if not isinstance(node, tree.Expression) or isinstance(node, tree.Constant):
                continue
            yield {id(node): tree.Constant(node.type, 1)}
            inner = node.operand if isinstance(node, tree.Cast) else node
            operands = [each for each in inner if isinstance(each, tree.Expression)]
            if not isinstance(node, tree.Variable):
                yield from ({id(node): tree.cast(node.type, x)} for x in (*operands, *unknown))


def _without_parameter(sample: Sample, position: int) -> Sample | None:
    def without(items: tuple[Any, ...]) -> tuple[Any, ...]:
        return items[:position] + items[position + 1 :]

    entry = sample.program.entry
    if entry.parameters[position].name in names_in(entry):
        return None
    program = sample.program._replace(entry=entry._replace(parameters=without(entry.parameters)))
    return Sample(program, [i._replace(arguments=without(i.arguments)) for i in sample.inputs])

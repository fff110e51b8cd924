"""The loop that tests its bound only once, before its first round.

IndVarSimplify may do that where the test is sure to hold in the last round that the loop's other
tests allow. Take `i < n && i <= room`, where `room` changes: by the second test alone, `i` may run
on until it wraps to a negative number. If the first is a `samesign` compare, the pass reads it as
signed for that last round, finds that it holds, and moves it out of the loop.

The finished IR has no trace of the test. So the optimiser runs again, and prints the code before
and after each run of the pass. A compare that has gone is a suspect, which the solver may excuse.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import quote, unquote

from bpfspill.core.faults import Fault, Kind
from bpfspill.core.fixes.miscompiles.evidence import Evidence
from bpfspill.core.fixes.miscompiles.loop_code import repeated
from bpfspill.core.fixes.miscompiles.proofs import Suspect, from_ir, unexcused
from bpfspill.core.fixes.miscompiles.proofs.code import Expression, constant, operation
from bpfspill.core.fixes.miscompiles.signs import LOOP_BOUND_MARK
from bpfspill.core.fixes.miscompiles.table import Optimise
from bpfspill.core.fixes.shrinking.flow import reachable
from bpfspill.llvm.compiler import UNOPTIMISED, backend_flags
from bpfspill.llvm.formats.ir import Function, Instruction, Locations, Module, Operand
from bpfspill.llvm.formats.ir.tokens import global_names, plain_name
from bpfspill.llvm.ir_dump import dump_flags
from bpfspill.system.graphs import closure

_MESSAGE = "the optimiser tests a bound of this loop only before its first round"
_PRINTS = ("-print-before=indvars", "-print-after=indvars")


class _Counter(NamedTuple):
    """A value that goes up or down by one in each round."""

    start: Operand
    # How far it is ahead of its phi.
    lead: int
    header: str
    latch: str


def marked(ir: str, early_ir: str, optimise: Optimise) -> str:
    """Marks each function that holds such a loop, its own or an inlined one."""
    runs = _runs_of_the_pass(optimise, ())
    doubted = {name for name, before, after in runs if _lost_a_compare(before, after)}
    if not doubted:
        return ir
    # The filter also applies to the run's own output, which the star lets through.
    names = ",".join(["*", *doubted])
    only = [f"-filter-print-funcs={names}"] if names.count(",") == len(doubted) else []
    flags = ("-g", *backend_flags("-print-module-scope", *only))
    wrong = {
        fault.function: fault
        for name, before, after in _runs_of_the_pass(optimise, flags)
        if name in doubted
        for fault in _faults(plain_name(f'@"{name}"'), Module(before), Module(after))
    }
    if not wrong:
        return ir
    # Where inlining has left a function no loop, it has left none of these.
    early = Module(early_ir).functions
    straight = {name for name, each in early.items() if not repeated(each.text)}
    uses = {
        name: used for name, used in _uses(optimise(UNOPTIMISED)).items() if name not in straight
    }
    for function in Module(ir).functions.values():
        for name in sorted(wrong.keys() & _inlined_in(function, uses))[:1]:
            fault = wrong[name]
            said = quote(json.dumps([fault.message, fault.file, fault.line]))
            ir = ir.replace(function.header, function.header_with(f'{LOOP_BOUND_MARK}="{said}"'))
    return ir


def detect(evidence: Evidence) -> Iterator[Fault]:
    for name, function in evidence.module.functions.items():
        said = re.search(f'{LOOP_BOUND_MARK}="([^"]*)"', f"{function.header} {function.attributes}")
        if said:
            yield Fault(Kind.LOST_LOOP_BOUND, name, *json.loads(unquote(said[1])))


def _runs_of_the_pass(optimise: Optimise, flags: tuple[str, ...]) -> Iterator[tuple[str, str, str]]:
    """For each, the function's name, and the loop before and after."""
    with TemporaryDirectory(prefix="bpfspill-") as folder:
        optimise((*flags, *dump_flags(folder, *_PRINTS)))
        for path in sorted(Path(folder).glob("*-before.ll")):
            twin = path.with_name(path.name.replace("-before.ll", "-after.ll"))
            before, after = (each.read_text("utf-8", "surrogateescape") for each in (path, twin))
            if banner := re.search(r" in function (.*) \*\*\*", before):
                yield banner[1], before, after


def _lost_a_compare(before: str, after: str) -> bool:
    if "; Loop:" not in before:  # The user's flags ask for more than the loop.
        return " samesign " in before
    old, new = (
        text.partition("; Loop:")[2].partition("; Exit blocks")[0] for text in (before, after)
    )
    return " samesign " in old and old.count(" = icmp ") > new.count(" = icmp ")


def _faults(name: str, before: Module, after: Module) -> list[Fault]:
    old, new = before.functions[name], after.functions[name]
    suspects = [suspect for each in _lost_tests(old, new) for suspect in _suspects(old, each)]
    left = unexcused(before, suspects, lambda each: from_ir.translate(before.functions[each]))
    return [*left.values()]


def _lost_tests(old: Function, new: Function) -> Iterator[Instruction]:
    """The compares that decided a branch, and whose place a constant or an earlier one has taken.

    Where the pass can count a loop's rounds, it rightly replaces the branch's whole condition, with
    a constant, an `==` or a `!=`. It changes no block's place.
    """
    twins = dict(zip(old.blocks, new.blocks, strict=True))
    pending = [(old.blocks[was][-1], new.blocks[now][-1]) for was, now in twins.items()]
    while pending:
        was, now = pending.pop()
        if was.opcode != now.opcode or was.opcode not in ("br", "select", "and", "or"):
            continue
        for before, after in zip(was.operands, now.operands, strict=True):
            test, heir = old.definition(before.value), new.definition(after.value)
            if not test or before.type.bits != 1:
                continue
            if test.opcode != "icmp":
                pending += [(test, heir)] if heir else []
            elif not heir:
                yield from [test] if was.opcode != "br" else []
            elif heir.block != twins[test.block] and heir.predicate not in ("eq", "ne"):
                yield test


def _suspects(function: Function, compare: Instruction) -> Iterator[Suspect]:
    """It must compare a counter with a fixed bound, in every round."""
    for position in range(2) if "samesign" in compare.flags else ():
        counter = _counter(function, compare.operands[position])
        bound = function.definition(compare.operands[1 - position].value)
        if not counter:
            continue
        before_the_loop = reachable(function, [function.entry], without=counter.header)
        is_fixed = not bound or bound.block in before_the_loop
        is_in_every_round = counter.latch not in reachable(
            function, [counter.header], compare.block
        )
        if is_fixed and is_in_every_round:
            yield _suspect(function, compare, position, counter)


def _suspect(function: Function, compare: Instruction, position: int, counter: _Counter) -> Suspect:
    start = from_ir.value_of(function, counter.start)
    bound = from_ir.value_of(function, compare.operands[1 - position])

    def as_in_the_first_round(right: Expression) -> Expression:
        sides = list(right.operands)
        sides[position] = operation("add", start, constant(start.bits, counter.lead))
        return right._replace(operands=tuple(sides), flags=())

    # A compare that was moved ahead of its branch has lost its line.
    node = compare.debug or function.blocks[compare.block][-1].debug
    place = Locations(function.module).line_of(node, function.name)
    fault = Fault(Kind.LOST_LOOP_BOUND, function.name, _MESSAGE, *place)
    wording = "a count from {} to {}"
    return Suspect(fault, compare.result, as_in_the_first_round, wording, (start, bound))


def _counter(function: Function, operand: Operand) -> _Counter | None:
    phi, lead = _less_its_constant(function, operand)
    if not phi or phi.opcode != "phi" or len(phi.operands) != 2:
        return None
    for back in range(2):
        if _less_its_constant(function, phi.operands[back]) in ((phi, 1), (phi, -1)):
            return _Counter(phi.operands[1 - back], lead, phi.block, phi.labels[back])
    return None


def _less_its_constant(function: Function, operand: Operand) -> tuple[Instruction | None, int]:
    """The operand as the result of an instruction, plus a number."""
    source = function.definition(operand.value)
    if source and source.opcode == "add" and (added := source.operands[1].integer):
        return function.definition(source.operands[0].value), added
    return source, 0


def _uses(ir: str) -> dict[str, set[str]]:
    """What each function or variable names."""
    variables = {plain_name(name): rest for name, rest in re.findall(r"\n(@\S+) = (.*)", ir)}
    texts = {name: function.text for name, function in Module(ir).functions.items()}
    return {name: _named(text) for name, text in (variables | texts).items()}


def _inlined_in(function: Function, uses: dict[str, set[str]]) -> set[str]:
    """The function itself, and all that it once led to and no longer names."""
    kept = _named(function.text)
    return closure([function.name], lambda name: uses.get(name, set()) - kept)


def _named(text: str) -> set[str]:
    return {*map(plain_name, global_names(text))}

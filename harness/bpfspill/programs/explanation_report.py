"""A program's explanation, for a person to read and as JSON."""

import linecache
import shlex
from collections.abc import Iterator

from bpfspill.core.fixes.apply import FIX_FLAGS
from bpfspill.programs.explaining import Cure, ProgramExplanation
from bpfspill.programs.records import result_record, state_record
from bpfspill.programs.results import StackResult
from bpfspill.report.document import Cell, Heading, Paragraph, Part, Table

_FUNCTIONS = 5
_COSTS_EACH = 8
_SOURCE_WIDTH = 60
_HOW = {
    "pairs": "compile with bpfspill-cc in place of clang",
    "sched": "needs a patched LLVM",
    **{fix: f"add {shlex.join(flags)}" for fix, flags in FIX_FLAGS.items()},
}
_CAVEATS = {"misaligned": " (the verifier still refuses a misaligned access to the stack)"}
_FOR_LOCALS = (
    "No fix shrinks a local. Keep large ones in a per-CPU array, or narrow their scopes so that "
    "they can share bytes."
)


def explanation_parts(explained: ProgramExplanation) -> Iterator[Part]:
    each, results = explained.compile, explained.results
    setup = f" on LLVM {each.llvm} at {each.cpu}" if each.llvm else ""
    notable = [result for result in results if result.fails or result.use.used]
    shown = notable[: max(_FUNCTIONS, sum(result.fails for result in results))]
    if not shown:
        yield Paragraph(f"{each.input}{setup}: no function uses the stack, and none fails.")
    else:
        rest = len(results) - len(shown)
        more = f" `bpfspill stack` lists the other {rest:,}." if rest else ""
        yield Paragraph(f"{each.input}{setup}: the functions with the least headroom.{more}")
    for result in shown:
        yield from _function_parts(result, explained)
    if shown and explained.cures:
        yield from _cure_parts(explained)


def explanation_data(explained: ProgramExplanation) -> dict[str, object]:
    results = [
        result_record(result)
        | {"costs": [cost._asdict() for cost in explained.costs.get(result.function, ())]}
        for result in explained.results
    ]
    return {"results": results, "cures": [_cure_record(cure) for cure in explained.cures]}


def _cure_record(cure: Cure) -> dict[str, object]:
    effects = [
        effect._asdict()
        | {"before": state_record(effect.before), "after": state_record(effect.after)}
        for effect in cure.effects
    ]
    return cure._asdict() | {"effects": effects}


def _function_parts(result: StackResult, explained: ProgramExplanation) -> Iterator[Part]:
    size = "" if result.use.used is None else f", {result.use.used} bytes"
    yield Heading(f"{result.function or result.input}: {result.real.outcome}{size}")
    lines = [str(finding) for finding in result.use.findings]
    if result.chain and result.chain_depth:
        lines.append(f"With its calls: {result.chain_depth} ({' > '.join(result.chain.functions)})")
    if lines:
        yield Paragraph("\n".join(lines))
    if costs := explained.costs.get(result.function):
        rows: list[list[Cell]] = [
            [c.size, c.what, f"{c.file}:{c.line}" if c.line else "", _source(c.file, c.line)]
            for c in costs[:_COSTS_EACH]
        ]
        if rest := costs[_COSTS_EACH:]:
            rows.append([None, f"{len(rest)} more, of at most {rest[0].size} bytes each", "", ""])
        yield Table(["bytes", "what", "where", "source"], rows)
    if (result.use.local_bytes or 0) >= result.limit:
        yield Paragraph(_FOR_LOCALS)


def _source(file: str, line: int) -> str:
    text = " ".join(linecache.getline(file, line).split()) if line else ""
    return text if len(text) <= _SOURCE_WIDTH else text[: _SOURCE_WIDTH - 3] + "..."


def _cure_parts(explained: ProgramExplanation) -> Iterator[Part]:
    yield Heading("Fixes, tried on this compile")
    rows: list[list[Cell]] = [
        [
            cure.fix,
            effect.function or None,
            str(effect.before or "absent"),
            str(effect.after or "absent"),
            effect.trend,
            " > ".join("-" if count is None else str(count) for count in effect.instructions),
        ]
        for cure in explained.cures
        for effect in cure.effects
    ]
    if rows:
        yield Table(["fix", "function", "before", "after", "change", "instructions"], rows)
    failed = any(result.fails for result in explained.results)
    yield Paragraph("\n".join(f"{cure.fix}: {_verdict(cure, failed)}" for cure in explained.cures))


def _verdict(cure: Cure, failed: bool) -> str:
    if cure.untried:
        return f"not tried: {cure.untried}"
    worse = f"makes {', '.join(cure.worsens)} worse" if cure.worsens else ""
    if not cure.helps:
        return worse or "no help"
    left = f", but {', '.join(cure.failing)} still fails" if cure.failing else ""
    good = "cures it" if failed and not cure.failing else f"helps{left}"
    how = _HOW[cure.fix] + _CAVEATS.get(cure.fix, "")
    return "; ".join(filter(None, [good, worse, how]))

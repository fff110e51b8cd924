"""A program's explanation, for a person to read and as JSON."""

import linecache
import shlex
from collections.abc import Iterator

from bpfspill.core.fixes.apply import FIX_FLAGS
from bpfspill.core.measure.stack_results import StackResult
from bpfspill.explaining.program import ProgramExplanation, TriedFix
from bpfspill.report.document import Cell, Heading, Paragraph, Part, Table
from bpfspill.report.stack_records import stack_record, state_record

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


def program_parts(explained: ProgramExplanation) -> Iterator[Part]:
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
    if shown and explained.fixes:
        yield from _fix_parts(explained)


def program_data(explained: ProgramExplanation) -> dict[str, object]:
    results = [
        stack_record(result)
        | {"costs": [cost._asdict() for cost in explained.costs.get(result.function, ())]}
        for result in explained.results
    ]
    return {"results": results, "cures": [_fix_record(tried) for tried in explained.fixes]}


def _fix_record(tried: TriedFix) -> dict[str, object]:
    effects = [
        effect._asdict()
        | {"before": state_record(effect.before), "after": state_record(effect.after)}
        for effect in tried.effects
    ]
    return tried._asdict() | {"effects": effects}


def _function_parts(result: StackResult, explained: ProgramExplanation) -> Iterator[Part]:
    size = "" if result.use.used is None else f", {result.use.used} bytes"
    yield Heading(f"{result.function or result.input}: {result.real.outcome}{size}")
    lines = [str(finding) for finding in result.use.findings]
    if result.chain and result.chain_depth:
        lines.append(f"With its calls: {result.chain_depth} ({' > '.join(result.chain.functions)})")
    if result.chain and result.chain.missing:
        lines.append(f"Its chain is incomplete, without {', '.join(result.chain.missing)}")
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


def _fix_parts(explained: ProgramExplanation) -> Iterator[Part]:
    yield Heading("Fixes, tried on this compile")
    rows: list[list[Cell]] = [
        [
            tried.fix,
            effect.function or None,
            str(effect.before or "absent"),
            str(effect.after or "absent"),
            effect.trend,
            " > ".join("-" if count is None else str(count) for count in effect.instructions),
        ]
        for tried in explained.fixes
        for effect in tried.effects
    ]
    if rows:
        yield Table(["fix", "function", "before", "after", "change", "instructions"], rows)
    failed = any(result.fails for result in explained.results)
    yield Paragraph(
        "\n".join(f"{tried.fix}: {_verdict(tried, failed)}" for tried in explained.fixes)
    )


def _verdict(tried: TriedFix, failed: bool) -> str:
    if tried.untried:
        return f"not tried: {tried.untried}"
    worse = f"makes {', '.join(tried.worsens)} worse" if tried.worsens else ""
    if not tried.helps:
        return worse or "no help"
    left = f", but {', '.join(tried.failing)} still fails" if tried.failing else ""
    good = "fixes it" if failed and not tried.failing else f"helps{left}"
    how = _HOW[tried.fix] + _CAVEATS.get(tried.fix, "")
    return "; ".join(filter(None, [good, worse, how]))

"""Stack results, for a person to read."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bpfmodel.outcome import OUTCOMES
from bpfspill.core.measure.stack_results import Compile, StackResult, StackResults
from bpfspill.core.triage.severity import Trend
from bpfspill.programs.changes import History, Span
from bpfspill.programs.gate import Comparison
from bpfspill.report.document import Cell, Heading, Paragraph, Part, Table
from bpfspill.report.render import cell_text
from bpfspill.report.stack_records import state_cell
from bpfspill.report.verdicts import remarks, skipped_parts

_UNCOUNTED = (Trend.WORSE, Trend.NOT_MEASURED, Trend.SAME)
_TRENDS = (*Trend, "")


class Names:
    """Names a compile by its file, and by whatever tells it from the run's other compiles."""

    def __init__(self, found: StackResults) -> None:
        flags: dict[str, list[set[str]]] = defaultdict(list)
        for each in found.compiles:
            flags[each.input].append(set(each.flags))
        self._shared = {name: set.intersection(*sets) for name, sets in flags.items()}
        built = [each for each in found.compiles if each.llvm]
        self.varying = [
            field for field in ("llvm", "cpu", "fix") if len({getattr(c, field) for c in built}) > 1
        ]

    def file(self, each: Compile) -> str:
        own = [flag for flag in each.flags if flag not in self._shared[each.input]]
        return f"{each.input} [{' '.join(own)}]" if own else each.input

    def setup(self, each: Compile) -> list[Cell]:
        return [getattr(each, field) for field in self.varying]

    def label(self, result: StackResult) -> str:
        setup = ", ".join(str(cell) for cell in self.setup(result.compile) if cell)
        subject = f"{self.file(result.compile)} {result.function}".rstrip()
        return cell_text(f"{subject} ({setup})" if setup else subject)


def history_parts(changed: Sequence[History], names: Names, top: int | None) -> Iterator[Part]:
    """Only what differs between releases, the worst first."""
    yield Heading("Across releases")
    if not changed:
        yield Paragraph("Every function uses the same stack on each release that was measured.")
        return
    ranked = sorted(changed, key=_urgency)
    rows: list[list[Cell]] = []
    for history in ranked[:top]:
        fix = history.compile.fix if "fix" in names.varying else None
        lead: list[Cell] = [names.file(history.compile), history.function, fix]
        for span in history.spans:
            state = (state_cell(span.state) or "absent") if span.measured else "not measured"
            rows.append([*lead, _releases(span), ",".join(span.cpus), state, span.trend])
            lead = ["", "", fix and ""]
    yield without_empty_columns(
        ["input", "function", "fix", "llvm", "cpu", "stack", "change"], rows
    )
    if top and len(ranked) > top:
        yield Paragraph(f"... and {len(ranked) - top:,} more that change; --all lists them")


def comparison_parts(comparison: Comparison, names: Names, top: int | None) -> Iterator[Part]:
    """A regression is never cut off."""
    visible = (
        d for d in comparison.differences if d.trend != "same" or str(d.before) != str(d.after)
    )
    ranked = sorted(visible, key=lambda each: _TRENDS.index(each.trend))
    shown = ranked[: top and max(top, len(comparison.regressions))]
    counts = Counter(each.trend for each in ranked if each.trend not in _UNCOUNTED)
    tally = [f"{count:,} {trend}" for trend, count in counts.items()]
    same = comparison.unchanged + sum(each.trend == "same" for each in comparison.differences)
    verdict = counted(len(comparison.regressions), "regression")
    yield Heading(f"Against the baseline: {verdict}")
    rows = [
        [
            names.file(each.compile) if each.compile else each.input,
            f"{each.function} (in place of {each.replaces})"
            if each.replaces not in (None, each.function)
            else each.function or None,
            *(names.setup(each.compile) if each.compile else [None] * len(names.varying)),
            state_cell(each.before),
            state_cell(each.after),
            each.trend,
        ]
        for each in shown
    ]
    if rows:
        yield Table(["input", "function", *names.varying, "before", "after", "change"], rows)
    if any(each.trend == Trend.NOT_MEASURED for each in comparison.differences):
        yield Paragraph(
            "What has no figures in the baseline or in this run can't pass. "
            "If that is intended, save the baseline again."
        )
    cut = "; --all lists every change" if len(shown) < len(ranked) else ""
    yield Paragraph(f"Other functions: {', '.join([*tally, f'{same:,} the same'])}{cut}.")
    if rows and comparison.is_recounted:
        yield Paragraph("These chains are added up by the rules that the baseline was saved with.")


def share_parts(heavy: Sequence[StackResult], names: Names, share: int) -> Iterator[Part]:
    lines = [f"{names.label(r)}: {r.peak} bytes" for r in heavy]
    return remarks(f"Above {share}% of the limit", lines)


def closing_parts(found: StackResults, names: Names) -> Iterator[Part]:
    results = found.results
    yield from remarks("Failures", _findings(results, names, failing=True))
    yield from remarks("Warnings", _findings(results, names, failing=False))
    yield from remarks("Incomplete chains", _incomplete(results, names))
    yield from remarks("Not measured", [*dict.fromkeys(map(str, found.failures))])
    yield from remarks("Not checked", [*_undecided(results, names), *_unchecked(found)])
    yield from skipped_parts(found.skipped)
    counts = Counter(result.real.outcome for result in results)
    outcomes = (
        ", ".join(f"{counts[o]:,} {o}" for o in OUTCOMES if counts[o]) or "nothing to measure"
    )
    setups: dict[str, list[str]] = defaultdict(list)
    for llvm, cpu in dict.fromkeys((c.llvm, c.cpu) for c in found.compiles):
        if llvm and cpu:
            setups[llvm].append(cpu)
    used = ", ".join(f"{llvm} at {' and '.join(sorted(cpus))}" for llvm, cpus in setups.items())
    fixes = {each.fix for each in found.compiles if each.llvm} - {"none"}
    fix = f", with {fixes.pop()}" if fixes and "fix" not in names.varying else ""
    files = counted(len({each.input for each in found.compiles}), "file")
    sentences = [f"{counted(len(results), 'result')} from {files}: {outcomes}."]
    sentences += [f"LLVM {used}{fix}."] * bool(used)
    if found.other_targets:
        sentences.append(f"Entries for other targets, skipped: {found.other_targets:,}.")
    yield Paragraph(" ".join(sentences))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _findings(results: Iterable[StackResult], names: Names, failing: bool) -> list[str]:
    """A finding that holds on several releases is given once."""
    setups: dict[str, list[str]] = defaultdict(list)
    for result in results:
        for finding in result.use.findings:
            if (finding.outcome != "ok") == failing:
                file = names.file(result.compile)
                if not finding.line or result.compile.path is None:
                    place = file
                elif finding.file == file:
                    place = f"{file}:{finding.line}"
                else:
                    place = f"{finding.file}:{finding.line} (from {file})"
                function = f" {result.function}:" if result.function else ""
                setup = " ".join(str(cell) for cell in names.setup(result.compile) if cell)
                setups[cell_text(f"{place}:{function} {finding.message}")] += [setup] * bool(setup)
    return [f"{text} (on {', '.join(on)})" if on else text for text, on in setups.items()]


def _incomplete(results: Iterable[StackResult], names: Names) -> list[str]:
    """A line for each file, since its functions mostly lack the same callees."""
    missing: dict[str, set[str]] = defaultdict(set)
    for result in results:
        if result.chain and result.chain.missing:
            missing[names.file(result.compile)].update(result.chain.missing)
    return [f"{file}: no code for {', '.join(sorted(each))}" for file, each in missing.items()]


def _undecided(results: Iterable[StackResult], names: Names) -> list[str]:
    """A line for each place, since many programs may share one."""
    functions: dict[str, set[str]] = defaultdict(set)
    for result in results:
        for file, line in result.use.depth.undecided if result.use.depth else ():
            place = f"{cell_text(file)}:{line}" if line else names.file(result.compile)
            functions[place].add(result.function)
    return [
        f"{place}: a stack index or size couldn't be judged either way, in "
        + (cell_text(min(each)) if len(each) == 1 else counted(len(each), "function"))
        for place, each in functions.items()
    ]


def _unchecked(found: StackResults) -> list[str]:
    objects = [each.input for each in found.objects]
    if not objects:
        return []
    which = objects[0] if len(objects) == 1 else counted(len(objects), "object")
    return [
        f"{cell_text(which)}: most known miscompiles, such as a half copy, show only in IR, and"
        " were not looked for. Give the source or the database to check for them."
    ]


def _urgency(history: History) -> tuple[int, bool, int]:
    states = [span.state for span in history.spans if span.state]
    peaks = [state.peak for state in states]
    worst = min(_TRENDS.index(span.trend) for span in history.spans)
    return worst, not any(state.is_broken for state in states), min(peaks) - max(peaks)


def _releases(span: Span) -> str:
    return span.first if span.first == span.last else f"{span.first}..{span.last}"


def without_empty_columns(headers: list[str], rows: Sequence[Sequence[Cell]]) -> Table:
    kept = [index for index in range(len(headers)) if any(row[index] is not None for row in rows)]
    return Table([headers[index] for index in kept], [[row[i] for i in kept] for row in rows])

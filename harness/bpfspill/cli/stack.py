import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from bpfspill.cli.options import add_options, keywords, positive
from bpfspill.core.inputs.entries import Failure
from bpfspill.core.measure.jobs import Interrupted
from bpfspill.core.measure.stack_results import StackResults
from bpfspill.programs import ranking, records, report
from bpfspill.programs.api import stack
from bpfspill.programs.baseline import load_baseline, save_baseline
from bpfspill.programs.changes import histories
from bpfspill.programs.gate import compare
from bpfspill.report.document import Paragraph, Part, Report
from bpfspill.report.render import cell_text
from bpfspill.report.stack_records import identity
from bpfspill.system.errors import InputError
from bpfspill.system.signals import exit_status

_ROWS = 20
_OPTIONS = ("llvm", "cpu", "fix", "file", "stack-limit", "linux", "timeout", "jobs", "no-cache")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs", nargs="+", metavar="INPUT", help="a source, object, case or compile_commands.json"
    )
    add_options(parser, *_OPTIONS)
    add("--all", action="store_true", help=f"list every function, not only the first {_ROWS}")
    add("--save-baseline", type=Path, metavar="FILE", help="record this run's figures")
    add("--baseline", type=Path, metavar="FILE", help="fail if a function has grown since")
    add("--tolerance", type=_bytes, default=0, metavar="BYTES", help="growth that is let pass")
    add("--max-share", type=_percent, metavar="PERCENT", help="fail above this share of the limit")


def run(arguments: Namespace) -> Report:
    baseline = load_baseline(arguments.baseline) if arguments.baseline else None
    try:
        found = stack(arguments.inputs, **keywords(arguments, *_OPTIONS))
    except Interrupted as stop:
        return _interrupted(stop)
    names, top = report.Names(found), None if arguments.all else _ROWS
    data: dict[str, object] = {}
    views: list[Iterable[Part]] = []
    failed = any(result.fails for result in found.results)
    comparison = compare(found, baseline, arguments.tolerance) if baseline else None
    if comparison:
        data["baseline"] = records.comparison_record(comparison)
        views.append(report.comparison_parts(comparison, names, top))
        failed |= bool(comparison.regressions)
    if len(found.releases) > 1:
        changed = histories(found)
        data["changes"] = map(records.history_record, changed)
        views.append(report.history_parts(changed, names, top))
    views.append(ranking.ranking_parts(found, names, top))
    if arguments.max_share:
        heavy = found.above_share(arguments.max_share)
        data["above_share"] = [identity(r.compile, r.function) for r in heavy]
        views.append(report.share_parts(heavy, names, arguments.max_share))
        failed |= bool(heavy)
    if arguments.save_baseline:
        target = arguments.save_baseline
        is_same = baseline and target.exists() and target.samefile(baseline.path)
        if is_same and failed:
            # Or the same command would pass when it is tried again.
            views.append([Paragraph(f"{target} is left as it was, since the gate failed.")])
        elif is_same and comparison and comparison.is_partial:
            # Or the files that were left out would pass as new ones, at any size.
            views.append([Paragraph(f"{target} is left as it was, since it has more files.")])
        else:
            _save(found, target)
    if arguments.format != "table":  # The report is bound for a file or a script.
        for failure in dict.fromkeys(map(str, found.failures)):
            print(f"bpfspill: {cell_text(failure)}", file=sys.stderr)
    parts = chain(*views, report.closing_parts(found, names), ranking.next_parts(found))
    status = InputError.exit_status if found.failures else int(failed)
    return Report("Stack use", records.stack_data(found) | data, parts, status)


def _save(found: StackResults, path: Path) -> None:
    """The results are still worth showing if it is refused."""
    try:
        save_baseline(found, path)
    except InputError as error:
        found.failures.append(Failure(str(path), str(error)))


def _interrupted(stop: Interrupted[StackResults]) -> Report:
    found, names = stop.finished, report.Names(stop.finished)
    parts = chain(
        [Paragraph("Interrupted. These are the results that were finished.")],
        ranking.ranking_parts(found, names, _ROWS),
        report.closing_parts(found, names),
    )
    data = records.stack_data(found) | {"interrupted": True}
    return Report("Stack use", data, parts, exit_status(stop.__cause__))


def _bytes(text: str) -> int:
    return 0 if text == "0" else positive(text)


def _percent(text: str) -> int:
    if not 1 <= (share := positive(text.removesuffix("%"))) <= 100:
        raise ArgumentTypeError(f"{text!r} is not a percentage from 1 to 100")
    return share

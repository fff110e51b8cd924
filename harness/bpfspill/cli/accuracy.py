from argparse import ArgumentParser, Namespace
from pathlib import Path

from bpfspill.accuracy.tables import NEED_KERNEL, NEED_PROGRAMS, TABLES, Draw, Row
from bpfspill.cli.options import add_options, positive
from bpfspill.core.inputs.seeds import fresh_seed
from bpfspill.llvm.toolchains import resolve_all
from bpfspill.report.document import Heading, Paragraph, Part, Report, Table
from bpfspill.report.share import Share
from bpfspill.report.verdicts import remarks
from bpfspill.system.choices import choose
from bpfspill.system.errors import InputError
from bpfspill.system.workers import open_workers


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "tables",
        nargs="*",
        metavar="TABLE",
        help=f"{', '.join(TABLES)} (default: all that can run without the kernel)",
    )
    add("--cases", type=positive, default=2000, metavar="N", help="for each release")
    add("--seed", type=int, metavar="N", help="(default: a fresh one)")
    add(
        "--programs",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a compile_commands.json of real programs; may be repeated",
    )
    add_options(parser, "llvm", "jobs")


def run(arguments: Namespace) -> Report:
    possible = [name for name in TABLES if arguments.programs or name not in NEED_PROGRAMS]
    usual = [name for name in possible if name not in NEED_KERNEL]
    names = choose(arguments.tables or usual, list(TABLES), "a table")
    if missing := [name for name in names if name not in possible]:
        raise InputError(f"the {missing[0]} table needs --programs")
    seed = fresh_seed() if arguments.seed is None else arguments.seed
    toolchains = resolve_all(arguments.llvm)
    with open_workers(arguments.jobs) as workers:
        draw = Draw(toolchains, workers, seed, arguments.cases, arguments.programs)
        measured = {name: list(TABLES[name][1](draw)) for name in names}
    parts: list[Part] = []
    for name, rows in measured.items():
        cells = [
            [str(c) if isinstance(c, Share) else c for c in row.cells.values()] for row in rows
        ]
        parts += [Heading(TABLES[name][0]), Table(list(rows[0].cells), cells)]
        parts += remarks("Misses", [miss for row in rows for miss in row.misses])
    parts.append(Paragraph(f"Seed {seed}. What lies outside the model counts as a miss."))
    tables = {name: [*map(_record, rows)] for name, rows in measured.items()}
    return Report("Accuracy", {"seed": seed, **tables}, parts)


def _record(row: Row) -> dict[str, object]:
    cells = {key: c._asdict() if isinstance(c, Share) else c for key, c in row.cells.items()}
    return {**cells, "misses": row.misses}

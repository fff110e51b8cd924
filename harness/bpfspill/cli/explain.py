from argparse import ArgumentParser, Namespace
from itertools import chain
from pathlib import Path

from bpfspill.checking.logs import is_source
from bpfspill.cli.options import add_options
from bpfspill.core.inputs.subjects import subjects_of
from bpfspill.explaining.api import explain
from bpfspill.explaining.report import explanation_data, explanation_parts
from bpfspill.llvm.toolchains import expand_specs
from bpfspill.programs import explanation_report as program_report
from bpfspill.programs.explaining import explain_program
from bpfspill.report.document import Heading, Paragraph, Report
from bpfspill.system.errors import InputError

_ELF_MAGIC = b"\x7fELF"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="a case, source, object or saved isel log")
    parser.add_argument("--function", metavar="NAME", help="(default: the one that spills most)")
    add_options(parser, "llvm", "cpu", "fix", "stack-limit", "jobs", "no-cache")
    parser.add_argument("--schedule", action="store_true", help="show the whole of each schedule")


def run(arguments: Namespace) -> Report:
    options = {name: getattr(arguments, name) for name in ("llvm", "cpu", "fix", "flags", "jobs")}
    options |= {"stack_limit": arguments.stack_limit, "cache": not arguments.no_cache}
    title, subject = f"Why: {arguments.input}", subjects_of(arguments.input)[0]

    def schedules() -> Report:
        found = explain(arguments.input, function=arguments.function, **options)
        return Report(title, explanation_data(found), explanation_parts(found, arguments.schedule))

    if not isinstance(subject, Path) or not (is_source(subject) or _is_object(subject)):
        return schedules()
    # Costs and cures are those of one compile: the last that the lists name.
    last = {
        "llvm": expand_specs(arguments.llvm)[-1],
        "cpu": arguments.cpu and arguments.cpu.split(",")[-1],
    }
    program = explain_program(subject, **options | last)
    data, parts = (
        program_report.explanation_data(program),
        program_report.explanation_parts(program),
    )
    spills = any(result.use.figures.spill for result in program.results)
    if not is_source(subject) or not (spills or arguments.schedule or arguments.function):
        return Report(title, data, parts)
    try:
        inside = schedules()
    except InputError as error:
        if arguments.function:
            raise
        return Report(title, data, [*parts, Paragraph(f"No schedules: {error}.")])
    data = {**data, "backend": inside.data}
    return Report(title, data, chain(parts, [Heading("Inside the backend")], inside.parts))


def _is_object(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_ELF_MAGIC)) == _ELF_MAGIC

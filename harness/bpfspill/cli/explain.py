from argparse import ArgumentParser, Namespace

from bpfspill.cli.options import add_options, keywords
from bpfspill.explaining.api import explain
from bpfspill.explaining.report import explanation_data, explanation_parts
from bpfspill.report.document import Report

_OPTIONS = ("llvm", "cpu", "fix", "file", "stack-limit", "linux", "timeout", "jobs", "no-cache")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="INPUT", help="a case, source, database, object or saved isel log")
    add("--function", metavar="NAME", help="work on this function alone")
    add_options(parser, *_OPTIONS)
    add("--schedule", action="store_true", help="show the whole of each schedule")


def run(arguments: Namespace) -> Report:
    found = explain(arguments.input, **keywords(arguments, *_OPTIONS, "function", "schedule"))
    parts = explanation_parts(found, arguments.schedule)
    return Report(f"Why: {arguments.input}", explanation_data(found), parts)

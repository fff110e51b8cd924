from argparse import ArgumentParser, Namespace

from bpfspill.cli.options import add_options
from bpfspill.predicting import predict
from bpfspill.report.document import Report
from bpfspill.report.records import results_data
from bpfspill.report.verdicts import predict_parts
from bpfspill.system.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "cases",
        nargs="+",
        metavar="INPUT",
        help="a case, a pattern, or machine IR from -stop-before=finalize-isel",
    )
    add_options(parser, "llvm", "cpu", "fix", "big-endian", "schedule", "stack-limit")
    add_options(parser, "jobs", "no-cache")


def run(arguments: Namespace) -> Report:
    if arguments.flags:
        raise InputError("predict runs no compiler, so it takes no clang flags")
    found = predict(
        arguments.cases,
        llvm=arguments.llvm,
        cpu=arguments.cpu,
        fix=arguments.fix,
        big_endian=arguments.big_endian,
        schedule=arguments.schedule,
        stack_limit=arguments.stack_limit,
        jobs=arguments.jobs,
    )
    return Report("Prediction", results_data(found, has_real=False), predict_parts(found))

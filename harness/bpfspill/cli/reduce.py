from argparse import ArgumentParser, Namespace

from bpfspill.cli.options import add_options, positive
from bpfspill.reducing.api import SECONDS, NoProblem, reduce
from bpfspill.reducing.report import reduction_data, reduction_parts
from bpfspill.report.document import Paragraph, Report
from bpfspill.system.errors import ToolchainError
from bpfspill.system.process import TIMEOUT
from bpfspill.system.signals import exit_status


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="INPUT", help="a case, or a C or IR file")
    add("--llvm", metavar="LLVM", help="the faulty toolchain")
    add("--good", metavar="LLVM", help="a toolchain that must stay free of the fault")
    add("--cpu", help="v1 to v4 (default: the compiler's own)")
    add("--fix", help="compile with this fix")
    add("--function", metavar="NAME", help="keep this function's fault, not the gravest of all")
    add("--disagreement", action="store_true", help="keep a disagreement with the model")
    add("--reducer", metavar="NAME", help="also shrink the C with cvise or shrinkray")
    add("--out", metavar="DIR", help="where the files go (default: a new folder, ./reduced)")
    add("--seconds", type=positive, default=SECONDS, metavar="N", help="(default: %(default)s)")
    add("--timeout", type=positive, default=TIMEOUT, metavar="SECONDS", help="for one compile")
    add_options(parser, "big-endian", "stack-limit")
    add("--no-cache", action="store_true", help="no effect: a reduction reads no cached result")
    add("--jobs", type=positive, metavar="N", help="no effect: each test waits for the last")


def run(arguments: Namespace) -> Report:
    try:
        found = reduce(
            arguments.input,
            llvm=arguments.llvm,
            good=arguments.good,
            cpu=arguments.cpu,
            fix=arguments.fix,
            flags=arguments.flags + ("--target=bpfeb",) * arguments.big_endian,
            function=arguments.function,
            disagreement=arguments.disagreement,
            reducer=arguments.reducer,
            out=arguments.out,
            seconds=arguments.seconds,
            stack_limit=arguments.stack_limit,
            timeout=arguments.timeout,
        )
    except NoProblem as reason:
        data = {"input": arguments.input, "kind": None, "notes": [str(reason)]}
        return Report("Reduction", data, [Paragraph(f"Nothing to reduce: {reason}.")], 1)
    status = ToolchainError.exit_status if found.lacks_test else 0
    if found.shrunk.interrupt:
        status = exit_status(found.shrunk.interrupt)
    return Report("Reduction", reduction_data(found), reduction_parts(found), status)

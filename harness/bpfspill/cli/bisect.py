from argparse import ArgumentParser, Namespace
from pathlib import Path

from bpfmodel.outcome import OUTCOMES
from bpfspill.bisecting import bisect
from bpfspill.bisecting.report import bisection_data, bisection_parts, trial_record
from bpfspill.bisecting.step import EXIT_STATUSES, step
from bpfspill.cli.options import add_options, keywords, positive
from bpfspill.core.triage.badness import named_badness
from bpfspill.core.triage.trials import one_spec, trials_of
from bpfspill.report.document import Paragraph, Report
from bpfspill.system.errors import InputError
from bpfspill.system.files import cache_folder

_COMPILE = ("cpu", "fix", "file", "function", "stack-limit", "timeout")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="INPUT", help="a case, a C or IR file, or a database")
    add("--good", metavar="LLVM", help="a toolchain without the fault")
    add("--bad", metavar="LLVM", help="a toolchain with the fault")
    add(
        "--llvm", metavar="LIST", help="search this list; with --step, the build (default: ./build)"
    )
    add("--cpu", help="v1 to v4 (default: each compiler's own)")
    add("--fix", help="compile with this fix")
    add("--outcome", metavar="LIST", help=f"bad means one of: {', '.join(OUTCOMES)}")
    add("--require", metavar="LIST", help="bad means any outcome but these")
    add("--stack-above", type=int, metavar="N", help="bad means a stack of more than N bytes")
    add("--disagreement", action="store_true", help="bad means that the model disagrees")
    add("--all", action="store_true", help="test every major release and list every flip")
    add("--no-fetch", action="store_true", help="between the ends, use installed releases only")
    add(
        "--step",
        action="store_true",
        help="for `git bisect run`: exit 0, 1 or 125; 128 for bad usage",
    )
    add("--build", action="append", default=[], metavar="COMMAND", help="run before the step")
    add("--log", type=Path, metavar="FILE", help="append the build's output to this file")
    add_options(parser, "file", "function", "big-endian", "stack-limit", "timeout")
    add("--no-cache", action="store_true", help="no effect: a bisection reads no cached result")
    add("--jobs", type=positive, metavar="N", help="no effect: each test waits for the last")


def run(arguments: Namespace) -> Report:
    arguments.flags += ("--target=bpfeb",) * arguments.big_endian
    if arguments.step:
        return _step(arguments)
    if arguments.build or arguments.log:
        raise InputError("--build and --log belong to --step")
    found = bisect(
        arguments.input,
        arguments.good,
        arguments.bad,
        all_flips=arguments.all,
        fetch=not arguments.no_fetch,
        **keywords(
            arguments, *_COMPILE, "llvm", "outcome", "require", "stack-above", "disagreement"
        ),
    )
    return Report(
        "Bisection", bisection_data(found), bisection_parts(found), int(bool(found.problem))
    )


def _step(arguments: Namespace) -> Report:
    if arguments.all:
        raise InputError("--step tests one build, so it takes no --all")
    trials = trials_of(arguments.input, arguments.disagreement, **keywords(arguments, *_COMPILE))
    named = named_badness(
        arguments.outcome,
        arguments.require,
        arguments.function,
        arguments.stack_above,
        arguments.disagreement,
    )
    badness, trial, judgement = step(
        trials,
        one_spec(arguments.llvm or "./build"),
        named,
        (arguments.good, arguments.bad),
        arguments.build,
        arguments.log or cache_folder() / "bisect-builds.log",
    )
    text = f"{trial.name} is {judgement.verdict}: {judgement.reason}\nbad means: {badness}"
    data = {"bad_means": str(badness), **trial_record(trial, judgement)}
    return Report("Bisection step", data, [Paragraph(text)], EXIT_STATUSES[judgement.verdict])

import sys
from argparse import ArgumentParser, Namespace

from bpfspill.cli.options import add_options, positive
from bpfspill.core.inputs.seeds import fresh_seed
from bpfspill.fuzzing.api import DEFAULT_FIXES, DEFAULT_SECONDS, Interrupted, fuzz, replay
from bpfspill.fuzzing.finding import Finding
from bpfspill.fuzzing.report import campaign_data, campaign_parts, describe, title
from bpfspill.llvm.toolchains.resolve import expand_specs
from bpfspill.report.document import Paragraph, Report
from bpfspill.report.records import result_record
from bpfspill.report.render import cell_text
from bpfspill.system.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--seconds",
        type=positive,
        default=DEFAULT_SECONDS,
        metavar="N",
        help="how long to search, shrinking included (default: %(default)s)",
    )
    add("--seed", type=int, metavar="N", help="repeat the draws of a run (default: a fresh seed)")
    add("--rounds", type=positive, metavar="N", help="stop early, after this many batches of draws")
    add("--generator", metavar="LIST", help="copies, programs (default: both)")
    add_options(parser, "llvm")
    add("--cpu", metavar="LIST", help="v1 to v4 (default: all)")
    add(
        "--fix",
        metavar="LIST",
        help=f"the fixes to compare with no fix, or none (default: {','.join(DEFAULT_FIXES)})",
    )
    add("--no-corpus", action="store_true", help="start with no known cases or faults")
    add("--out", metavar="DIR", help="where findings are saved (default: in the cache folder)")
    add("--replay", metavar="FILE", help="try a saved finding again; exits 1 if it still shows")
    add_options(parser, "stack-limit", "jobs", "scheduler", "no-cache")


def run(arguments: Namespace) -> Report:
    if arguments.replay is not None:
        return _replay(arguments.replay, arguments.llvm)
    seed = fresh_seed() if arguments.seed is None else arguments.seed
    interrupted = False
    try:
        campaign = fuzz(
            seconds=arguments.seconds,
            seed=seed,
            rounds=arguments.rounds,
            llvm=arguments.llvm,
            cpu=arguments.cpu,
            fix=arguments.fix,
            generator=arguments.generator,
            flags=arguments.flags,
            stack_limit=arguments.stack_limit,
            corpus=not arguments.no_corpus,
            out=arguments.out,
            jobs=arguments.jobs,
            scheduler=arguments.scheduler,
            cache=not arguments.no_cache,
            on_start=lambda folder: _log(f"seed {seed}; findings go to {folder}"),
            on_finding=_announce,
        )
    except Interrupted as stop:
        campaign, interrupted = stop.campaign, True
    data = campaign_data(campaign) | ({"interrupted": True} if interrupted else {})
    status = 130 if interrupted else int(bool(campaign.new))
    return Report("Fuzz", data, campaign_parts(campaign), status)


def _replay(path: str, llvm: str | None) -> Report:
    specs = expand_specs(llvm) if llvm else []
    if len(specs) > 1:
        raise InputError("--replay takes one compiler in --llvm")
    hit = replay(path, *specs)
    if hit is None:
        return Report("Replay", {"shows": False}, [Paragraph("The finding no longer shows.")])
    result = hit.trial.result
    lines = [f"Still there: {hit.cause}", f"{result.input} on {describe(result)}"]
    lines += [f"but on {describe(hit.better.result)}"] if hit.better else []
    lines += [str(result.disagreement)] if result.disagreement else []
    data = {"shows": True, "cause": hit.cause._asdict(), "result": result_record(result)}
    return Report("Replay", data, [Paragraph("\n".join([*lines, *result.notes]))], 1)


def _announce(finding: Finding) -> None:
    _log(f"{'new' if finding.known_as is None else 'known'}, {title(finding)}")


def _log(line: str) -> None:
    print(cell_text(line), file=sys.stderr, flush=True)

from argparse import ArgumentParser, Namespace

import bpfmodel.predict
from bpfspill.benchmark import LARGEST_CASE, races
from bpfspill.cli.options import positive
from bpfspill.core.inputs.seeds import fresh_seed
from bpfspill.llvm.toolchains import DEFAULT_RELEASE, resolve
from bpfspill.report.document import Paragraph, Report, Table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--llvm", default=DEFAULT_RELEASE, help="one toolchain")
    parser.add_argument("--cases", type=positive, default=400, metavar="N")
    parser.add_argument("--seed", type=int, metavar="N", help="(default: a fresh one)")


def run(arguments: Namespace) -> Report:
    toolchain = resolve(arguments.llvm)
    seed = fresh_seed() if arguments.seed is None else arguments.seed
    measured = list(races(toolchain, arguments.cases, seed))
    compiled = not bpfmodel.predict.__file__.endswith(".py")
    table = Table(
        ("what", "ms", "against", "ms", "speed-up", "must reach", "met"),
        [
            (
                race.what,
                round(race.ours * 1000, 1),
                race.against,
                round(race.theirs * 1000, 1),
                round(race.speed_up, 2),
                race.must,
                "yes" if race.speed_up >= race.must else "NO",
            )
            for race in measured
        ],
    )
    method = (
        f"LLVM {toolchain.version}, {arguments.cases} random cases up to {LARGEST_CASE} bytes, "
        f"seed {seed}; the model is {'compiled' if compiled else 'interpreted'}."
    )
    data = {
        "llvm": toolchain.version,
        "seed": seed,
        "compiled": compiled,
        "races": [race._asdict() | {"speed_up": race.speed_up} for race in measured],
    }
    return Report("Benchmark", data, [table, Paragraph(method)])

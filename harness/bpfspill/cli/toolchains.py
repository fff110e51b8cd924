from argparse import ArgumentParser, Namespace

from bpfspill.llvm.toolchains import Toolchain, expand_specs, resolve_all, store
from bpfspill.report.document import Paragraph, Part, Report, Table
from bpfspill.system.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    actions = ("list", "available", "install", "remove")
    parser.add_argument("action", nargs="?", choices=actions, default="list")
    parser.add_argument("specs", nargs="*", metavar="LLVM", help="as --llvm takes them")


def run(arguments: Namespace) -> Report:
    if arguments.action == "available":
        return _available()
    if arguments.action == "remove":
        return _remove(arguments.specs)
    if arguments.action == "install":
        return _listing(resolve_all(arguments.specs or None))
    return _listing(resolve_all(arguments.specs or store.installed()))


def _listing(toolchains: list[Toolchain]) -> Report:
    records = [
        {
            "llvm": toolchain.version,
            "clang": str(toolchain.clang),
            "llc": toolchain.llc and str(toolchain.llc),
            "cpus": toolchain.abilities.cpus,
            "default_cpu": toolchain.abilities.default_cpu,
            "assertions": toolchain.abilities.assertions,
        }
        for toolchain in toolchains
    ]
    rows = [
        (
            toolchain.version,
            " ".join(toolchain.abilities.cpus),
            toolchain.abilities.default_cpu,
            "yes" if toolchain.llc else "no",
            "yes" if toolchain.abilities.assertions else "no",
            str(toolchain.clang),
        )
        for toolchain in toolchains
    ]
    part: Part = Table(("llvm", "cpus", "default", "llc", "assertions", "clang"), rows)
    if not rows:
        part = Paragraph("No release is installed; `bpfspill toolchains install 22` fetches one.")
    return Report("Toolchains", {"toolchains": records}, [part])


def _available() -> Report:
    from bpfspill.llvm.toolchains.conda_forge import offers

    present = store.installed()
    headers = ("llvm", "llc", "installed")
    rows = [
        (offer.version, bool(offer.llc_package), offer.version in present) for offer in offers()
    ]
    table = Table(
        headers, [(name, *("yes" if f else "no" for f in facts)) for name, *facts in rows]
    )
    records = [dict(zip(headers, row, strict=True)) for row in rows]
    return Report("Releases on offer", {"toolchains": records}, [table])


def _remove(specs: list[str]) -> Report:
    wanted = expand_specs(specs)
    versions = [v for v in store.installed() if any(store.matches(v, spec) for spec in wanted)]
    if not versions:
        raise InputError(f"no installed release matches {', '.join(wanted) or 'an empty list'}")
    for version in versions:
        store.remove(version)
    return Report("Removed", {"removed": versions}, [Paragraph(f"Removed {', '.join(versions)}.")])

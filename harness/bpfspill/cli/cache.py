import shutil
from argparse import ArgumentParser, Namespace

from bpfspill.report.document import Paragraph, Report
from bpfspill.system.cache import MAX_BYTES, results_folder


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")


def run(arguments: Namespace) -> Report:
    folder = results_folder()
    if arguments.action == "clear" and folder.exists():
        shutil.rmtree(folder)
    used = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    summary = (
        f"{folder} holds {used / 2**20:.1f} MiB of results; the bound is {MAX_BYTES >> 20} MiB."
    )
    data = {"folder": str(folder), "bytes": used, "limit": MAX_BYTES}
    return Report("Result cache", data, [Paragraph(summary)])

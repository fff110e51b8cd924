from contextlib import suppress

import pytest

from bpfcorpus.entries import FOLDER
from bpfmodel.profile import Profile
from bpfspill.llvm.compiler import CompilerDied, Unit, build, file_unit, machine_ir, optimised_ir
from bpfspill.llvm.formats.mir import parse_mir
from bpfspill.rules import check_rules


@pytest.fixture(scope="session")
def rules(toolchain):
    """Checks a corpus source, or C or IR text. `model` is the profile that it is compared with."""

    def check(source, release, cpu="v3", flags=(), model=None):
        compiler, flags = toolchain(str(release)), (f"-mcpu={cpu}", *flags)
        if source.endswith((".c", ".ll")):
            unit = file_unit(FOLDER / "sources" / source, flags)
        else:
            unit = Unit(source.encode(), flags, is_ir="define " in source)
        functions = []
        with suppress(CompilerDied):
            functions = parse_mir(machine_ir(compiler, unit))
        ir, built = optimised_ir(compiler, unit), build(compiler, unit)
        return check_rules(compiler, unit, model or Profile(release, cpu), ir, functions, built)

    return check

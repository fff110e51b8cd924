"""Makes the lit test, and runs it: on the faulty compiler, and on one that should pass it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from bpfmodel.outcome import DEATHS
from bpfspill.core.compare.results import Result
from bpfspill.core.fixes.apply import FIX_FLAGS
from bpfspill.core.triage.badness import outcome
from bpfspill.llvm.arguments import Arguments
from bpfspill.llvm.arguments.llc import llc_options
from bpfspill.llvm.compiler import Unit, backend_log
from bpfspill.llvm.toolchains import Toolchain, resolve, store
from bpfspill.reducing.kept import KeptFault, Source, Text
from bpfspill.reducing.lit_test import LitTest, lit_test, passes
from bpfspill.reducing.shrinking import Shrinking
from bpfspill.system.errors import ToolchainError


class Run(NamedTuple):
    toolchain: Toolchain
    # What stood for llc: "llc" or "clang".
    tool: str
    # What the toolchain makes of the test's IR.
    result: Result


class Proof(NamedTuple):
    test: LitTest
    fails: Run
    # None if no compiler at hand passes it.
    passes: Run | None


def prove(shrunk: Shrinking, pin_cpu: bool) -> Proof | None:
    """None if no test could be made that the faulty compiler fails."""
    fault = shrunk.fault
    if not shrunk.ir:
        return None
    for good, result in good_compilers(fault, shrunk.case or Text(shrunk.ir, ".ll")):
        ir: str | None = shrunk.ir
        if shrunk.case and good != fault.good and good.release < fault.bad.release:
            ir = shrunk.ir_of(shrunk.case, good)
        if ir and (proof := _attempt(fault, ir, pin_cpu, (good, result))):
            return proof
    return _attempt(fault, shrunk.ir, pin_cpu, None)


def good_compilers(fault: KeptFault, source: Source) -> Iterator[tuple[Toolchain, Result]]:
    """The toolchains at hand that compile the source properly, with what each makes of it."""
    for toolchain in _at_hand(fault):
        result = fault.on(toolchain, source)
        if result and _is_acceptable(fault, result):
            yield toolchain, result


def _at_hand(fault: KeptFault) -> Iterator[Toolchain]:
    """The fault's own; then, of those installed, the next, the newest, the last and the oldest."""
    if fault.good:
        yield fault.good
    majors = {store.version_key(version)[0]: version for version in store.installed()}
    newer = [version for major, version in majors.items() if major > fault.bad.release]
    older = [version for major, version in majors.items() if major < fault.bad.release]
    for version in dict.fromkeys([*newer[:1], *newer[-1:], *older[-1:], *older[:1]]):
        if not fault.good or version != fault.good.spec:
            with suppress(ToolchainError):
                yield resolve(version)


def _is_acceptable(fault: KeptFault, result: Result) -> bool:
    if fault.taints(result):
        return False
    if fault.kind in DEATHS and outcome(result) == "rejected":
        return True
    return outcome(result) in ("ok", "spills")


def _attempt(
    fault: KeptFault, ir: str, pin_cpu: bool, good: tuple[Toolchain, Result] | None
) -> Proof | None:
    if not (seen := fault.shown_by(Text(ir, ".ll"))):
        return None
    flags = (*fault.setup.clang_flags, *FIX_FLAGS.get(fault.setup.fix, ()))
    arguments = Arguments(flags if pin_cpu else Arguments(flags).without("-mcpu"))
    options = llc_options(arguments, fault.bad.abilities.default_cpu if pin_cpu else "")
    refusal = good[1].faults[0].text if good and outcome(good[1]) == "rejected" else None

    def run(test: LitTest, toolchain: Toolchain, result: Result, wanted: bool) -> Run | None:
        for tool, program in (("llc", toolchain.llc), ("clang", toolchain.clang)):
            if program and passes(test, tool, program, fault.setup.timeout) == wanted:
                return Run(toolchain, tool, result)
        return None

    for code in _expected_code(fault, ir, good[0] if good else None):
        test = lit_test(ir, options, seen, fault.setup.stack_limit, refusal, code)
        passing = run(test, *good, wanted=True) if good else None
        if (passing or not good) and (failing := run(test, fault.bad, seen, wanted=False)):
            return Proof(test, failing, passing)
    return None


def _expected_code(fault: KeptFault, ir: str, good: Toolchain | None) -> Iterator[list[str]]:
    """No instructions at first; then, as a last resort for wrong code, the good compiler's."""
    yield []
    if good and fault.kind == "miscompile":
        flags = (*fault.setup.clang_flags, *FIX_FLAGS.get(fault.setup.fix, ()))
        assembly = backend_log(good, Unit(b"", flags).with_ir(ir)).text
        yield [line.strip() for line in re.findall(r"(?m)^\t([^.#\n][^#\n]*)", assembly)]

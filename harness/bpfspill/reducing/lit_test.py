"""Writes a test in the form of LLVM's test/CodeGen/BPF, and runs it with lit."""

import math
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from bpfspill.core.compare.results import Result
from bpfspill.llvm.arguments.llc import clang_flags
from bpfspill.llvm.formats.ir import Module, find_operations
from bpfspill.report.render import cell_text
from bpfspill.system.errors import ToolchainError
from bpfspill.system.process import run

TEST_NAME = "reduced.ll"
CONFIG_NAME = "lit.cfg"
# The last pass that every release runs, so also after the saves around bpf_fastcall helpers.
_FINAL_MACHINE_IR = "-stop-after=livedebugvalues"
_WIDEST_ACCESS = 8
_ACCESS = "*(u{{[0-9]+}} *)(r{{[-+ 0-9]+}})"
_CONFIG = """\
# Runs the test outside LLVM's tree: `lit .` with llc on PATH, `lit -Dllc=PATH .`, or, for a
# release without llc, `lit -Dclang=PATH .`. Inside the tree, the test needs none of this.
import importlib.util, re, shlex, sys
import lit.formats

config.name = "reduced"
config.suffixes = [".ll"]
config.test_format = lit.formats.ShTest()

if "clang" in lit_config.params:
    backend = " -S -Xclang -disable-llvm-passes -Wno-override-module"
    backend += " -fno-crash-diagnostics -o - -xir - "
    clang = shlex.quote(lit_config.params["clang"]) + backend + {flags!r}
    config.substitutions.append((" -stop-after=", " -mllvm -stop-after="))
    config.substitutions.append((re.escape("llc " + {options!r}), clang))
elif "llc" in lit_config.params:
    config.substitutions.append(("llc (?=-mtriple)", shlex.quote(lit_config.params["llc"]) + " "))
if importlib.util.find_spec("filecheck"):
    config.substitutions.append((" FileCheck ", " %s -m filecheck " % shlex.quote(sys.executable)))
"""


class LitTest(NamedTuple):
    text: str
    config: str


def lit_test(
    ir: str,
    options: Sequence[str],
    fault: Result,
    limit: int,
    refusal: str | None = None,
    code: Sequence[str] = (),
) -> LitTest:
    """`options` are llc's. `refusal` is the error that a good compiler gives, if it gives one.
    `code` is a good compiler's instructions, for wrong code that nothing looser catches.

    Each test also needs llc to succeed and to call no library function, since a compiler that
    swaps one fault for another has fixed nothing.
    """
    assert fault.real
    llc = f"llc {_quoted(options)}"
    name = fault.function if re.fullmatch(r"\w+", fault.function, re.ASCII) else "{{.+}}"
    if fault.real.outcome in ("crash", "timeout"):
        name = "{{.+}}"
    runs = [f"{llc} < %s | FileCheck %s"]
    libcalls = (each.callee for each in fault.faults if each.outcome == "libcall" and each.callee)
    calls = "|".join(sorted({"memcpy", "memmove", "memset", *libcalls}))
    checks = [f"CHECK: .type {name},@function", f"CHECK-NOT: call {{{{({calls})$}}}}"]
    if refusal:
        purpose = "The backend must refuse this with an error, and not die."
        runs, checks = [f"not {llc} < %s 2>&1 | FileCheck %s"], [f"CHECK: {_literal(refusal)}"]
    elif fault.real.outcome in ("spills", "over-limit"):
        purpose, forbidden = _frame_rules(fault.real.outcome, limit)
        runs.append(f"{llc} {_FINAL_MACHINE_IR} < %s | FileCheck --check-prefix=FRAME %s")
        checks += [f"FRAME: name: {name}", *(f"FRAME-NOT: {each}" for each in forbidden)]
    elif fault.real.outcome == "miscompile":
        purpose = "Every byte must be moved."
    else:
        purpose = "This must compile, and without a call to a library function, which BPF lacks."
    # The copy that crashes one release is the one that the next gets half right.
    if fault.real.outcome in ("miscompile", "crash") and not refusal:
        for prefix, count, pattern in _least_accesses(ir):
            runs.append(f"{llc} < %s | FileCheck --check-prefix={prefix} %s")
            checks.append(f"{prefix}-COUNT-{count}: {pattern}")
    if code:
        runs.append(f"{llc} < %s | FileCheck --check-prefix=CODE %s")
        checks += [f"CODE: {_literal(instruction)}" for instruction in code]
    lines = [*(f"RUN: {each}" for each in runs), "", purpose, "", *checks]
    header = "".join(f"; {line}".rstrip() + "\n" for line in lines)
    return LitTest(f"{header}\n{ir}", _config(options))


def _least_accesses(ir: str) -> Iterator[tuple[str, int, str]]:
    """The fewest stores and loads that the IR's copies and fills can do with."""
    stores = loads = 0
    for operation in find_operations(Module(ir)):
        if operation.form == "call":
            continue
        count = -(-(operation.size or 0) // _WIDEST_ACCESS)
        stores += count
        loads += count if operation.src and operation.src.kind != "constant" else 0
    if stores:
        yield "STORES", stores, f"{_ACCESS} ="
    if loads:
        yield "LOADS", loads, f"= {_ACCESS}"


def _frame_rules(outcome: str, limit: int) -> tuple[str, list[str]]:
    if outcome == "spills":
        return "No register may be spilled.", ["type: spill-slot"]
    # A depth is rounded up to whole slots before it is held against the limit.
    deepest = at_least(-(-limit // 8) * 8 - 7)
    return f"The stack must stay below {limit} bytes.", [
        f"stackSize: {{{{{at_least(limit)}}}}}",
        f"offset: -{{{{{deepest}}}}},",
    ]


def at_least(number: int) -> str:
    """A regular expression for the decimal numbers from `number` up."""
    digits = str(number)
    forms = [digits, "[0-9]" * len(digits) + "[0-9]+"]
    for at, digit in enumerate(digits):
        if digit != "9":
            forms.append(f"{digits[:at]}[{int(digit) + 1}-9]" + "[0-9]" * (len(digits) - at - 1))
    return f"({'|'.join(forms)})"


def _literal(text: str) -> str:
    return re.sub(r"\{\{|\[\[", "{{..}}", cell_text(text))


def _quoted(words: Sequence[str]) -> str:
    return cell_text(shlex.join(words)).replace("%", "%%")


def _config(options: Sequence[str]) -> str:
    flags = ["-O2", *clang_flags(list(options), "bpf")]
    return _CONFIG.format(options=_quoted(options), flags=_quoted(flags))


def passes(test: LitTest, tool: str, program: Path, timeout: float) -> bool:
    """Whether lit passes the test with `program` as its `tool`, "llc" or "clang"."""
    with TemporaryDirectory(prefix="bpfspill-") as name:
        Path(name, TEST_NAME).write_text(test.text, "utf-8", "surrogateescape")
        Path(name, CONFIG_NAME).write_text(test.config, "utf-8")
        lit = [sys.executable, "-I", "-c", "from lit.main import main; main()", "-j1"]
        lit += [f"--timeout={math.ceil(timeout)}", f"-D{tool}={program}", TEST_NAME]
        finished = run(lit, folder=Path(name), env={"LIT_OPTS": ""}, timeout=2 * timeout + 60)
    if not (verdict := re.search(r"^(PASS|FAIL|TIMEOUT): ", finished.text, re.MULTILINE)):
        reason = finished.stderr.strip().rpartition("\n")[2] or "it gave no verdict"
        raise ToolchainError(f"can't run lit: {reason}")
    return verdict[1] == "PASS"

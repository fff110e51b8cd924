"""Asks a compiler what it is and what it can do, instead of trusting its version number."""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bpfmodel.profile import CPUS
from bpfspill.llvm.toolchains.toolchain import Abilities
from bpfspill.system.errors import ToolchainError
from bpfspill.system.files import cache_folder, write_atomically
from bpfspill.system.process import Finished, run

# Each CPU compiles it differently: v2 adds `<`, v3 32-bit registers, v4 sign extension.
_SAMPLE = b"""\
define i64 @probe(i32 %a, i32 %b, i8 %c) {
  %less = icmp ult i32 %a, %b
  %wide = sext i8 %c to i64
  %chosen = select i1 %less, i64 %wide, i64 7
  ret i64 %chosen
}
"""
_OPTION = re.compile(r"^ +--?([\w-]*bpf[\w-]*|debug-only|print-machineinstrs)\b", re.MULTILINE)
_TIMEOUT = 30.0


def identify(program: Path) -> tuple[bool, str, Path]:
    """Whether it is a clang and not an llc, its version, and the binary behind any wrapper."""
    answer = run([program, "--version"], timeout=_TIMEOUT).text
    found = re.search(r"(clang|LLVM) version (\d+\.\d+\.\d+)", answer)
    if not found:
        raise ToolchainError(f"{program} is not a clang or an llc: --version names neither")
    if found[1] != "clang":
        return False, found[2], program
    plan = run([program, "-###", "--target=bpf", "-S", "-xc", "-"], timeout=_TIMEOUT).stderr
    binary = re.search(r'^ "([^"]+)" "-cc1"', plan, re.MULTILINE)
    return True, found[2], Path(binary[1]) if binary else program


def version_of(program: Path) -> str | None:
    try:
        return identify(program)[1]
    except ToolchainError:
        return None


def fingerprint(programs: Sequence[Path]) -> str:
    """Differs after a rebuild in place, also one that only relinks a shared library."""
    files = {program.resolve() for program in programs}
    for folder in {file.parent.parent / "lib" for file in files}:
        files.update(folder.glob("libLLVM*"), folder.glob("libclang*"))
    states = [(str(file), file.stat()) for file in sorted(files) if file.is_file()]
    facts = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for name, s in states]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def abilities(program: Path, is_clang: bool, identity: str) -> Abilities:
    """What `program` can do, remembered under its fingerprint."""
    record = cache_folder() / "probes" / f"{identity[:32]}-{'clang' if is_clang else 'llc'}.json"
    with suppress(OSError, ValueError, TypeError):
        return Abilities(**json.loads(record.read_bytes()))
    found = _probe(program, is_clang)
    with suppress(OSError):
        write_atomically(record, json.dumps(found._asdict()))
    return found


def _probe(program: Path, is_clang: bool) -> Abilities:
    def compile_sample(clang: Sequence[str] = (), llc: Sequence[str] = ()) -> Finished:
        if is_clang:
            flags = ["--target=bpf", "-O2", "-S", "-Wno-override-module", *clang, "-xir"]
        else:
            flags = ["-mtriple=bpf", *llc]
        return run([program, *flags, "-o", "-", "-"], stdin=_SAMPLE, timeout=_TIMEOUT)

    def clean(result: Finished) -> bool:
        return result.status == 0 and "not a recognized" not in result.stderr

    default = compile_sample()
    if default.status or b"exit" not in default.stdout:
        reason = default.stderr.strip().partition("\n")[0] or "it gave no BPF code"
        raise ToolchainError(f"{program} can't compile for BPF: {reason}")
    by_cpu = {cpu: compile_sample([f"-mcpu={cpu}"], [f"-mcpu={cpu}"]) for cpu in CPUS}
    code = {cpu: result.stdout for cpu, result in by_cpu.items() if clean(result)}
    listing = compile_sample(["-mllvm", "-help-hidden"], ["-help-hidden"]).text
    feature = "+allows-misaligned-mem-access"
    passes = "prolog-?epilog|stack-frame-layout"
    remarks = compile_sample([f"-Rpass-analysis={passes}"], [f"-pass-remarks-analysis={passes}"])
    renamed = compile_sample(
        ["-Rpass-analysis=prolog-epilog"], ["-pass-remarks-analysis=prolog-epilog"]
    )
    return Abilities(
        version=identify(program)[1],
        default_cpu=next((cpu for cpu in code if code[cpu] == default.stdout), "v1"),
        cpus=list(code),
        options=_OPTION.findall(listing),
        misaligned_feature=clean(
            compile_sample(
                ["-Xclang", "-target-feature", "-Xclang", feature], [f"-mattr={feature}"]
            )
        ),
        frame_pass="prolog-epilog" if "stack bytes" in renamed.stderr else "prologepilog",
        layout_remarks="Function: probe" in remarks.stderr,
        reports_on_ir="stack bytes" in remarks.stderr,
    )

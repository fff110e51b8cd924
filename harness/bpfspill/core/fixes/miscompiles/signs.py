"""Searches of IR text that rule a miscompile out. A false alarm costs only time."""

import re
from collections.abc import Iterator

from bpfmodel import behaviours
from bpfspill.core.fixes.miscompiles.backend import Backend

# The first copy to need over 128 pieces of 8, 4, 2 and 1 bytes.
SHORTEST_PSEUDO = 1015
COPIES = ("@llvm.memcpy.", "@llvm.memmove.", "@mempcpy(")
# Past this size the generic code no longer reads a constant's bytes.
_LONGEST_READ = 0xFFFF


def long_copy(backend: Backend, ir: str) -> bool:
    """A copy that isn't plainly too short for the MEMCPY pseudo."""
    for call in _lines_with(ir, *COPIES):
        if not call.startswith("declare"):
            length = re.search(r", i(?:32|64) (\d+), i1 \w+\)", call)
            if backend.in_order or not length or int(length[1]) >= SHORTEST_PSEUDO:
                return True
    return False


def foldable_load(backend: Backend, ir: str) -> bool:
    return any(foldable_globals(backend, ir))


def foldable_globals(backend: Backend, ir: str) -> Iterator[str]:
    """The globals whose initial value the backend may wrongly put in the place of a load."""
    code = ir[max(ir.find("\ndefine "), 0) :]
    has_alias_analysis = backend.optimises and " optnone" not in code
    for line in _lines_with(ir[: len(ir) - len(code)], "\n@"):
        found = re.match(r'(@(?:"[^"]*"|\S+)) = (.*?)(global|constant) (.*)', line)
        if not found:
            continue
        name, linkage, kind, rest = found.groups()
        if "extern" in linkage.replace("externally_initialized", ""):
            continue
        if kind == "global" and not backend.has(behaviours.FOLDS_ANY_GLOBAL_LOAD):
            continue
        # A struct, or an array of anything but plain numbers.
        is_literal = re.search(r"[]}>\w\"] (?:<?\{ |\[[{<%[]|\[i128 )|\bundef\b|\bpoison\b", rest)
        if not is_literal and not (kind == "constant" and _folds_volatile(backend)):
            continue
        is_final = not re.search("weak|linkonce|externally_initialized", linkage)
        is_read = is_final and backend.has(behaviours.READS_CONSTANT_STRUCTS)
        for use in _lines_with(code, name):
            if _is_exposed(backend, use, name, bool(is_literal), is_read, has_alias_analysis):
                yield name
                break


def _folds_volatile(backend: Backend) -> bool:
    return backend.has(behaviours.FOLDS_VOLATILE_LOADS)


def _is_exposed(
    backend: Backend, use: str, name: str, is_literal: bool, is_read: bool, has_analysis: bool
) -> bool:
    """Whether a line that names a global may lead to a load from it that is wrongly folded."""
    if not re.search(rf"{re.escape(name)}(?![-\w.$])", use) or "#dbg_" in use:
        return False
    is_copy = any(callee in use for callee in COPIES)
    if " load volatile " in use or (is_copy and "i1 true)" in use):
        return _folds_volatile(backend) and (is_literal or is_copy)
    if is_copy:
        is_direct = "@llvm.memcpy." in use and f"{name}, i64 " in use and "getelementptr" not in use
        return is_literal and not (is_read and is_direct and _is_short(use))
    if " = load " in use:
        # With alias analysis, nothing is ordered after a load from a constant.
        is_harmless = has_analysis and not _folds_volatile(backend)
        return is_literal and (backend.sign_extending_loads or not is_harmless)
    if re.search(r"\bcall |^ *(?:store|ret) | = icmp ", use):
        return is_literal and bool(re.search(r"@(?:llvm\.bpf\.|memcmp\(|bcmp\()", use))
    return not re.search(r" = getelementptr .*, i(?:32|64) %", use)


def _is_short(copy: str) -> bool:
    length = re.search(r", i64 (\d+), i1 ", copy)
    return bool(length and int(length[1]) < _LONGEST_READ)


def used_atomic(backend: Backend, ir: str) -> bool:
    """An atomic operation whose result is named again in its function."""
    at = ir.find(" = atomicrmw ")
    while at >= 0:
        start, end = ir.rfind("\ndefine ", 0, at), ir.find("\n}", at)
        result = re.escape(ir[ir.rfind("\n", 0, at) : at].strip())
        is_relaxed = " monotonic" in ir[at : ir.find("\n", at)]
        may_lose = is_relaxed or not backend.optimises or " optnone" in ir
        if may_lose and re.search(rf"{result}(?![-\w.$]| =)", ir[start:end]):
            return True
        at = ir.find(" = atomicrmw ", at + 1)
    return False


def any_code(backend: Backend, ir: str) -> bool:
    """For a fault that selection can make of many kinds of IR."""
    return "\ndefine " in ir


def static_library_function(backend: Backend, ir: str) -> bool:
    headers = _lines_with(ir, "\ndefine internal ", "\ndefine private ")
    return any(re.search(r" @(?:mem(?:cpy|move|set)|__\w+[sdt][if]\d?)\(", h) for h in headers)


def _lines_with(text: str, *needles: str) -> Iterator[str]:
    for needle in needles:
        at = text.find(needle)
        while at >= 0:
            end = text.find("\n", at + 1)
            end = len(text) if end < 0 else end
            yield text[text.rfind("\n", 0, at + 1) + 1 : end]
            at = text.find(needle, end)

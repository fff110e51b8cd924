"""Searches of IR text that rule a miscompile out. A false alarm costs only time."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bpfmodel import behaviours
from bpfspill.core.fixes.miscompiles.backend import Backend

# The first copy to need over 128 pieces of 8, 4, 2 and 1 bytes.
SHORTEST_PSEUDO = 1015
SIGNED_MIN_MAX = ("@llvm.smin.", "@llvm.smax.")
RELOCATIONS = ('@"llvm.', "@llvm.preserve.", "@llvm.bpf.preserve.", "@llvm.bpf.btf.")
# The functions that the optimiser makes up calls to, and how many parameters each has.
IDIOM_PARAMETERS = {
    **dict.fromkeys(("strlen", "wcslen", "puts", "putchar"), 1),
    **dict.fromkeys(("strchr", "strcpy", "stpcpy"), 2),
    **dict.fromkeys(("memchr", "memrchr", "memcmp", "bcmp", "strncmp", "strncpy"), 3),
}
# The attribute of a function with a loop that has lost its bound.
LOOP_BOUND_MARK = '"lost-loop-bound"'
_COPIES = ("@llvm.memcpy.", "@llvm.memmove.", "@mempcpy(")
_MOST_INSTRUCTIONS_FOR_A_LINE = 8
_MOST_INSTRUCTIONS_FOR_A_COPY = 2048
_GLOBAL = r'@(?:[-\w.$]+|"[^"\n]*")'
# Past this size the generic code no longer reads a constant's bytes.
_LONGEST_READ = 0xFFFF


def long_copy(backend: Backend, ir: str) -> bool:
    """A copy that isn't plainly too short for the MEMCPY pseudo."""
    for call in _lines_with(ir, *_COPIES):
        if not call.startswith("declare"):
            length = re.search(r", i(?:32|64) (\d+), i1 \w+\)", call)
            if backend.in_order or not length or int(length[1]) >= SHORTEST_PSEUDO:
                return True
    return False


def marked_loop(_backend: Backend, ir: str) -> bool:
    return LOOP_BOUND_MARK in ir


class _Global(NamedTuple):
    # Whether its initialiser is a struct, or an array of anything but plain numbers.
    is_literal: bool
    # Whether the generic code makes immediates of a memcpy from its start, leaving no load to fold.
    is_read: bool


def foldable_load(backend: Backend, ir: str) -> bool:
    return bool(foldable_globals(backend, ir))


def foldable_globals(backend: Backend, ir: str) -> set[str]:
    """The globals whose initial value the backend may wrongly put in the place of a load."""
    start = max(ir.find("\ndefine "), 0)
    candidates = dict(_readable_globals(backend, ir[:start]))
    found: set[str] = set()
    if not candidates:
        return found
    # With alias analysis nothing is ordered after a load from a constant, so its chain is unused.
    plain_loads_are_safe = (
        backend.optimises
        and " optnone" not in ir
        and not backend.sign_extending_loads
        and not backend.may_have(behaviours.FOLDS_ANY_GLOBAL_LOAD)
    )
    for mention in re.compile(_GLOBAL).finditer(ir, start):
        name = mention[0]
        if name in candidates and name not in found:
            use = _line_at(ir, mention.start())
            if _is_exposed(backend, use, name, candidates[name], plain_loads_are_safe):
                found.add(name)
    return found


def _readable_globals(backend: Backend, definitions: str) -> Iterator[tuple[str, _Global]]:
    kinds = "constant|global" if backend.may_have(behaviours.FOLDS_ANY_GLOBAL_LOAD) else "constant"
    line = rf"\n({_GLOBAL}) = (?!external |extern_weak )([\w() ]*?)\b(?:{kinds}) (.*)"
    for name, linkage, value in re.findall(line, definitions):
        is_literal = re.search(r" (?:<?\{ |\[[{<%[]|\[i128 |undef|poison)", value) is not None
        if is_literal or backend.may_have(behaviours.FOLDS_VOLATILE_LOADS):
            is_final = not re.search("weak|linkonce|externally_initialized", linkage)
            is_read = backend.has(behaviours.READS_CONSTANT_STRUCTS) and is_final
            yield name, _Global(is_literal, is_read and _is_small(value))


def _is_small(value: str) -> bool:
    """Whether an initialiser plainly has no more bytes than the generic code reads."""
    filler = "(?:zeroinitializer|undef|poison)"
    runs = re.findall(rf"\[(\d+) x i\d\d?\] {filler}", value)
    most_bytes = 8 * (len(value) + sum(map(int, runs)))
    return len(runs) == len(re.findall(filler, value)) and most_bytes <= _LONGEST_READ


def _is_exposed(
    backend: Backend, use: str, name: str, variable: _Global, plain_loads_are_safe: bool
) -> bool:
    """Whether a line that names a global may lead to a load from it that is wrongly folded."""
    is_copy = any(callee in use for callee in _COPIES)
    if " load volatile " in use or (is_copy and "i1 true)" in use):
        return backend.may_have(behaviours.FOLDS_VOLATILE_LOADS) and (
            variable.is_literal or is_copy
        )
    if is_copy:
        is_direct = "@llvm.memcpy." in use and f"{name}, i64 " in use and "getelementptr" not in use
        return variable.is_literal and not (variable.is_read and is_direct)
    if " = load " in use:
        return variable.is_literal and not plain_loads_are_safe
    if re.search(r"\bcall |^ *(?:store |ret |#dbg_|!)| = icmp ", use):
        return variable.is_literal and bool(re.search(r"@(?:llvm\.bpf\.|memcmp\(|bcmp\()", use))
    # Its address goes on to other instructions, unless a variable index rules the fold out.
    return not re.search(r" = getelementptr .*, i(?:32|64) %", use)


def used_atomic(backend: Backend, ir: str) -> bool:
    """An atomic operation whose result is named again in its function."""
    at = ir.find(" = atomicrmw ")
    is_unchecked = at >= 0 and (not backend.optimises or " optnone" in ir)
    while at >= 0:
        line = _line_at(ir, at)
        if is_unchecked or " monotonic" in line:
            use = re.compile(rf"{re.escape(line.split()[0])}(?![-\w.$]| =)")
            if use.search(ir, ir.rfind("\ndefine ", 0, at), ir.find("\n}", at)):
                return True
        at = ir.find(" = atomicrmw ", at + 1)
    return False


def compared_min_max(backend: Backend, ir: str) -> bool:
    """A signed minimum or maximum that is ordered as unsigned, itself or after a cast."""
    for call in re.finditer(r"@llvm\.s(?:min|max)\.", ir):
        line = _line_at(ir, call.start())
        body = ir[ir.rfind("\ndefine ", 0, call.start()) : ir.find("\n}", call.start())]
        pending = [(line.split()[0], False)] if line.startswith("  %") else []
        while pending:
            value, is_zero_extended = pending.pop()
            for mention in re.finditer(rf"{re.escape(value)}(?![-\w.$]| =)", body):
                use = _line_at(body, mention.start())
                order = "[su]" if is_zero_extended else "u"
                if re.search(rf" = icmp (?:samesign )?{order}[lg]|@llvm\.bpf\.compare", use):
                    return True
                if re.search(r" = [sz]ext |@llvm\.bpf\.passthrough", use):
                    pending.append((use.split()[0], is_zero_extended or " = zext " in use))
    return False


def unoptimised_relocation(backend: Backend, ir: str) -> bool:
    is_unoptimised = not backend.optimises or " optnone" in ir
    return is_unoptimised and any(mark in ir for mark in RELOCATIONS)


def tied_subregister(backend: Backend, ir: str) -> bool:
    """An asm with a 32-bit result that starts as one of its arguments."""
    return "=w" in ir and bool(re.search(r'", "(?:[^"\n]*,)?=w,(?:[^"\n]*,)?\d', ir))


def unguarded_fastcall(backend: Backend, ir: str) -> bool:
    """A fastcall in unoptimised code, or where a function may be long enough for long jumps."""
    if '"bpf_fastcall"' not in ir:
        return False
    if not backend.optimises or " optnone" in ir:
        return True
    bodies = (text.partition("\n}")[0] for text in ir.split("\ndefine ")[1:])
    lengths = (
        (body.count("\n") - body.count("#dbg_")) * _MOST_INSTRUCTIONS_FOR_A_LINE
        + body.count("@llvm.mem") * _MOST_INSTRUCTIONS_FOR_A_COPY
        for body in bodies
    )
    return backend.has_long_jumps and any(length > backend.longest_short_jump for length in lengths)


def any_code(backend: Backend, ir: str) -> bool:
    """For a fault that selection can make of many kinds of IR."""
    return "\ndefine " in ir


def load_and_phi(backend: Backend, ir: str) -> bool:
    return " = phi i" in ir and " = load " in ir


def static_library_function(backend: Backend, ir: str) -> bool:
    headers = _lines_with(ir, "\ndefine internal ", "\ndefine private ")
    return any(re.search(r" @(?:mem(?:cpy|move|set)|__\w+[sdt][if]\d?)\(", h) for h in headers)


def static_idiom(backend: Backend, ir: str) -> bool:
    return bool(static_idioms(ir))


def static_idioms(ir: str) -> list[str]:
    headers = _lines_with(ir, "\ndefine internal ", "\ndefine private ")
    return [name for header in headers for name in IDIOM_PARAMETERS if f" @{name}(" in header]


def _lines_with(text: str, *needles: str) -> Iterator[str]:
    for needle in needles:
        at = text.find(needle)
        while at >= 0:
            yield _line_at(text, at + 1)
            at = text.find(needle, at + 1)


def _line_at(text: str, at: int) -> str:
    end = text.find("\n", at)
    return text[text.rfind("\n", 0, at) + 1 : end if end >= 0 else None]

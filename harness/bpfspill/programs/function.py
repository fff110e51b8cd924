"""The figures and the faults of one function, from its code and its frame."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bpfmodel.figures import Figures
from bpfspill.core.uses import Finding, FunctionUse, Local
from bpfspill.core.verifier.calls import made_up_calls
from bpfspill.core.verifier.depth import deepest_reach, stack_depth
from bpfspill.llvm.formats.btf import Btf
from bpfspill.llvm.formats.diagnostics import Diagnostic
from bpfspill.llvm.formats.elf import ObjectFunction
from bpfspill.llvm.formats.frames import Frame, Variable
from bpfspill.llvm.formats.variables import Placed

_NAMED_LOCALS = 3


def examine(
    name: str, code: ObjectFunction | None, frame: Frame | None, btf: Btf, limit: int
) -> FunctionUse:
    """All but the outcome, and the finding that `overflow` gives."""
    stack = stack_depth(code.instructions) if code else None
    count = len(code.instructions) if code else None
    findings = list(_refusals(frame, stack, limit)) if frame else []
    refused = {finding.callee for finding in findings}
    for index, callee in made_up_calls(code, btf) if code else ():
        if callee not in refused:
            message = f"the compiler made up a call to {callee}, which nothing defines"
            findings.append(Finding("libcall", message, *_place(code, index, btf), callee))
    if not frame:
        figures = Figures((), stack, instructions=count)
        return FunctionUse(name, figures, tuple(dict.fromkeys(findings)), *_place(code, 0, btf))
    if code and stack and frame.size < limit <= stack:
        message = f"the code reaches r10-{stack}, though the compiler reports {frame.size} bytes"
        if frame.saves:
            message += f"; {frame.saves} more hold registers around a bpf_fastcall helper"
        file, line = _place(code, deepest_reach(code.instructions)[1], btf)
        findings.append(Finding("over-limit", message, file or frame.file, line or frame.line))
    slots = [Local(o.size, o.offset, o.variables) for o in frame.objects if not o.is_spill]
    return FunctionUse(
        name,
        Figures((), stack, frame.size, frame.spill, count),
        tuple(dict.fromkeys(findings)),
        frame.file,
        frame.line,
        tuple(sorted((slot for slot in slots if slot.size), key=lambda slot: -slot.size)),
        frame.saves,
    )


def with_variables(use: FunctionUse, placed: Sequence[Placed]) -> FunctionUse:
    """Names the slots that the compiler's remarks left without a name."""
    at: dict[int, list[Placed]] = defaultdict(list)
    for each in placed:
        at[each.offset(use.used or 0 if use.figures.frame is None else use.figures.frame)].append(
            each
        )

    def variables(start: int, size: int = 1) -> tuple[Variable, ...]:
        inside = (p for offset in sorted(at) if start <= offset < start + size for p in at[offset])
        return tuple(dict.fromkeys(each.variable for each in inside))

    if use.locals is None:
        slots = [Local(max(p.size for p in at[offset]), offset, variables(offset)) for offset in at]
    else:
        slots = [
            s._replace(variables=s.variables or variables(s.offset, s.size)) for s in use.locals
        ]
    return use._replace(locals=tuple(sorted(slots, key=lambda slot: -slot.size)))


def overflow(use: FunctionUse, limit: int) -> Iterator[Finding]:
    """States the size, which the compiler's own error doesn't."""
    if (use.used or 0) < limit or any(f.outcome == "over-limit" for f in use.findings):
        return
    message = f"needs {use.used} bytes of stack, and must stay under {limit}"
    if use.locals is not None and use.local_bytes is not None:
        named = [f"{local.name} {local.size}" for local in use.locals if local.variables]
        listed = f" ({', '.join(named[:_NAMED_LOCALS])})" if named else ""
        message += f": {use.local_bytes} in locals{listed}, {use.figures.spill} in spills"
    yield Finding("over-limit", message, use.file, use.line)


def error_finding(error: Diagnostic) -> Finding:
    if error.callee:
        message = f"needs a call to {error.callee}, which the backend refuses"
        return Finding("libcall", message, error.file, error.line, error.callee)
    return Finding(error.outcome, error.message, error.file, error.line)


def _refusals(frame: Frame, stack: int | None, limit: int) -> Iterator[Finding]:
    """The figures, against the chosen limit, decide whether the stack is too deep."""
    yield from (error_finding(error) for error in frame.errors if error.outcome != "over-limit")
    if max(frame.size, stack or 0) < limit and any(e.outcome == "over-limit" for e in frame.errors):
        message = f"under the limit of {limit}, but not under the compiler's own (-bpf-stack-size)"
        yield Finding("ok", message, frame.file, frame.line)


def _place(code: ObjectFunction | None, index: int, btf: Btf) -> tuple[str, int]:
    line = btf.line_of(code, index) if code else None
    return (line.file, line.line) if line else ("", 0)

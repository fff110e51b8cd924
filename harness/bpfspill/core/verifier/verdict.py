"""Applies the verifier's rules to the functions of one object."""

from bpfmodel.figures import Figures
from bpfmodel.profile import STACK_LIMIT
from bpfspill.core.faults import Kind
from bpfspill.core.uses import Depth, FunctionUse
from bpfspill.core.verifier.calls import call_graph, targets_by_site
from bpfspill.core.verifier.chains import with_chains
from bpfspill.core.verifier.depth import round_to_slot
from bpfspill.core.verifier.entries import settle_open_questions
from bpfspill.core.verifier.following import Followed, follow
from bpfspill.core.verifier.kernels import DEFAULT_LINUX, Linux
from bpfspill.core.verifier.program import Program
from bpfspill.core.verifier.refusals import refusals
from bpfspill.core.verifier.trace import split_site
from bpfspill.llvm.formats.btf import Btf
from bpfspill.llvm.formats.elf import BpfObject


def verified(
    uses: list[FunctionUse], elf: BpfObject, btf: Btf, limit: int, linux: Linux = DEFAULT_LINUX
) -> list[FunctionUse]:
    """Gives each function its stack, its calls, its chain and the verifier's faults.

    `linux` is the oldest kernel that must take it. Whether one function alone is over the limit
    is left to the caller, who knows what the compiler said.
    """
    program = Program(elf, btf)
    walked = follow(program)
    targets = targets_by_site(walked)
    settle_open_questions(program, walked, targets, linux)
    graph = call_graph(program, walked, targets)
    found = {each.body.function.name: each for each in walked}
    declared = _declared_frames(elf, uses, walked)

    def judged(use: FunctionUse) -> FunctionUse:
        followed, calls = found[use.name], graph[use.name]
        depth = _depth(program, followed, use, declared.get(use.name), limit)
        stack = max(depth.direct, depth.charged)
        faults = refusals(program, followed, targets, linux)
        if stack > limit:  # However the pointer got there, it is the depth that has to change.
            faults = [fault for fault in faults if fault.kind != Kind.STACK_ARITHMETIC]
        figures = use.figures._replace(stack=stack)
        return use._replace(figures=figures, depth=depth, calls=calls).adding(*faults)

    return with_chains([[judged(u) if u.name in found else u for u in uses]], limit, linux)[0]


def verified_object(
    elf: BpfObject, limit: int = STACK_LIMIT, linux: Linux = DEFAULT_LINUX
) -> list[FunctionUse]:
    """The same, where nothing is known but the object."""
    uses = [FunctionUse(name, Figures(())) for name in elf.functions]
    return verified(uses, elf, Btf(elf), limit, linux)


def _depth(
    program: Program, followed: Followed, use: FunctionUse, declared: int | None, limit: int
) -> Depth:
    frame, reach, variables = use.figures.frame, followed.direct, []
    if frame is not None:
        variables = [(local.offset, local.size) for local in use.locals or ()]
        declared = max((-offset for offset, _ in variables), default=0)
        if reach > frame:  # What lies below the frame was added after it was laid out.
            reach = max((-offset for offset in followed.offsets if -offset <= frame), default=0)
    elif declared:  # Debug info may leave variables out, so the frame stands for them all.
        variables = [(-declared, declared)]
    charged = followed.charged(variables, limit if declared is None else declared)
    number, index = split_site(followed.site)
    return Depth(
        reach=reach,
        direct=round_to_slot(followed.direct),
        charged=charged,
        is_assumed=declared is None and followed.needs_frame and followed.least < charged == limit,
        deepest=(program.name(number), index),
        undecided=tuple(sorted({_place(program, site) for site in followed.undecided})),
    )


def _place(program: Program, site: int) -> tuple[str, int]:
    number, index = split_site(site)
    body = program.body(number)
    return program.btf.place(body.function if body else None, index)


def _declared_frames(
    elf: BpfObject, uses: list[FunctionUse], walked: list[Followed]
) -> dict[str, int]:
    """The size of each frame that has to count whole, if only debug info can tell it."""
    wanted = {each.body.function.name for each in walked if each.needs_frame or each.trace.escapes}
    wanted -= {use.name for use in uses if use.figures.frame is not None}
    if not wanted:
        return {}
    # Slow to import and to run, and hardly any object needs it.
    from bpfspill.llvm.formats.variables import frame_variables

    return {
        name: max(-p.position if p.position < 0 else p.position + p.size for p in placed)
        for name, placed in frame_variables(elf, wanted).items()
    }

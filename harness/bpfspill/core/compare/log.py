"""Compares the model's scheduler with the machine code in an isel log."""

import re
from typing import NamedTuple

from bpfmodel.behaviours import CALL_REGISTER_MASK
from bpfmodel.dag import SelectedFunction
from bpfmodel.mir import Function, Instr, Operand
from bpfmodel.profile import OutsideModel, Profile
from bpfmodel.schedule import Rules, schedule_function
from bpfmodel.schedule.exports import copies_out
from bpfmodel.schedule.opcodes import CALLER_SAVED, CALLS
from bpfspill.core.disagreement import Disagreement
from bpfspill.core.mir_diff import compare_schedules
from bpfspill.llvm.formats.dag_dump import LOST_SYMBOL
from bpfspill.llvm.formats.isel_log import LoggedFunction, parse_isel_log

# A line break in inline assembly, as MIR spells it, and the blanks after it.
_INDENTATION = re.compile(r"\\0A(?: |\\09)+")


class LogCheck(NamedTuple):
    name: str
    selected: SelectedFunction
    real: Function
    # None if the function can't be judged, and then `outside` says why.
    model: Function | None
    outside: str = ""
    disagreement: Disagreement | None = None
    # What the log has lost and so wasn't compared: "memory operands", "symbol names".
    unchecked: tuple[str, ...] = ()


def check_log(text: str, profile: Profile, rules: Rules | None = None) -> list[LogCheck]:
    """A verdict for each function. `profile` must be that of the LLVM that wrote the log."""
    return [check_function(logged, profile, rules) for logged in parse_isel_log(text)]


def check_function(
    logged: LoggedFunction, profile: Profile, rules: Rules | None = None
) -> LogCheck:
    verdict = LogCheck(logged.real.name, logged.selected, logged.real, None)
    lost: set[str] = set()
    real = _as_far_as_logged(logged.real, logged, lost)

    def judge(selected: SelectedFunction) -> tuple[Function, Disagreement | None]:
        model = _as_far_as_logged(schedule_function(selected, profile, rules), logged, lost)
        return model, compare_schedules(model, real)

    try:
        require_modelled(logged, profile)
        model, disagreement = judge(logged.selected)
        if disagreement and (settled := _with_real_use_order(logged)):
            verdict = verdict._replace(selected=settled)
            model, disagreement = judge(settled)
            if not disagreement:
                raise OutsideModel(
                    "one value is copied to several registers, and which of them comes first "
                    "depends on the order of its uses, which the log doesn't show"
                )
        if disagreement and not logged.has_order:
            disagreement = _without_calls(model, real)
    except OutsideModel as reason:
        return verdict._replace(outside=str(reason))
    return verdict._replace(model=model, disagreement=disagreement, unchecked=tuple(sorted(lost)))


def require_modelled(logged: LoggedFunction, profile: Profile) -> None:
    """Raises OutsideModel if the log shows that another scheduler or release made the code."""
    if not logged.is_optimised:
        raise OutsideModel("code that isn't optimised gets the source-order scheduler")
    real = logged.real
    # A log doesn't name its LLVM, but its calls can rule one out.
    calls = (instr for block in real.blocks for instr in block.instrs if instr.opcode in CALLS)
    call = next(calls, None)
    if call and (call.implicit_defs != CALLER_SAVED) != profile.has(CALL_REGISTER_MASK):
        age = "before" if profile.has(CALL_REGISTER_MASK) else "from"
        raise OutsideModel(
            f"the log isn't from LLVM {profile.release}: its calls are those of a release "
            f"{age} {CALL_REGISTER_MASK.first}"
        )


def _with_real_use_order(logged: LoggedFunction) -> SelectedFunction | None:
    """The DAGs with each value going first to the register that it really went to.

    None if no value goes to several. This only tells a gap in the log from a disagreement.
    """
    dags, is_open = [], False
    for dag, block in zip(logged.selected.dags, logged.real.blocks, strict=True):
        copied = {use for instr in block.instrs if instr.opcode == "COPY" for use in instr.uses}
        shared = [copies for copies in copies_out(dag).values() if len(copies) > 1]
        first = tuple(copy for copies in shared for copy, target in copies if target in copied)
        is_open |= bool(first)
        dags.append(dag._replace(first_copies=first))
    return logged.selected._replace(dags=dags) if is_open else None


def _without_calls(model: Function, real: Function) -> Disagreement:
    """IR order breaks ties against calls, so without it only the other blocks can disagree."""
    plain = [not any(instr.opcode in CALLS for instr in block.instrs) for block in model.blocks]
    ours, theirs = (
        side._replace(blocks=[b for b, keep in zip(side.blocks, plain, strict=True) if keep])
        for side in (model, real)
    )
    if disagreement := compare_schedules(ours, theirs):
        return disagreement
    raise OutsideModel(
        "the order around a call depends on IR order, which the log lacks; "
        "record it with -mllvm -dag-dump-verbose too"
    )


def _as_far_as_logged(function: Function, logged: LoggedFunction, lost: set[str]) -> Function:
    """The code without what the DAGs have lost in pasting. `lost` gets the names of those parts."""
    if logged.has_memory_operands and logged.has_symbols and logged.is_indented:
        return function

    def bare_operand(use: Operand) -> Operand:
        if isinstance(use, str) and use.startswith("@") and not logged.has_symbols:
            lost.add("symbol names")
            return LOST_SYMBOL + "".join(use.rpartition('"')[2].partition(" ")[1:])
        if isinstance(use, str) and use.startswith("&") and not logged.is_indented:
            return _INDENTATION.sub(r"\\0A", use)
        return use

    def bare(instr: Instr) -> Instr:
        if instr.memory and not logged.has_memory_operands:
            lost.add("memory operands")
            instr = instr._replace(memory=())
        return instr._replace(uses=tuple(map(bare_operand, instr.uses)))

    blocks = [block._replace(instrs=[*map(bare, block.instrs)]) for block in function.blocks]
    return function._replace(blocks=blocks)

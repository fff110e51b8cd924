"""Keeps the backend from knowing an operand, by passing it through an empty inline asm.

    %c = icmp ugt i32 %x, -7

becomes

    %hidden0 = call i32 asm "", "=r,0"(i32 -7)
    %c = icmp ugt i32 %x, %hidden0

The asm leaves no instruction, so the verifier still knows the value.
"""

from collections.abc import Callable, Iterable

from bpfspill.llvm.formats.ir import Instruction, Module, Operand


def hidden_operands(
    module: Module, functions: Iterable[str], wanted: Callable[[Instruction, Operand], bool]
) -> str:
    """The IR with each wanted operand hidden in those functions. A phi's operands stay."""
    edits = {}
    for name in functions:
        function = module.functions[name]
        prefix = function.unused_name("hidden")
        for number, user in enumerate(function.instructions):
            operands = [] if user.opcode == "phi" else user.operands
            hidden = {
                at: f"%{prefix}{number}.{at}"
                for at, operand in enumerate(operands)
                if wanted(user, operand)
            }
            if hidden:
                debug = f", !dbg {user.debug}" if user.debug else ""
                lines = [
                    f'  {value} = call {operands[at].type} asm "", "=r,0"({operands[at]}){debug}'
                    for at, value in hidden.items()
                ]
                edits[user.span] = "\n".join([*lines, f"  {user.with_values(hidden)}"])
    return module.edited(edits)

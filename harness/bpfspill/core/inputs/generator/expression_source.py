"""Prints an expression as C that is defined for all values, and has the node's type and value."""

from bpfspill.core.inputs.generator import tree
from bpfspill.core.inputs.generator.integers import S32, U32, UNSIGNED, Int
from bpfspill.core.inputs.generator.operators import OVERFLOWS
from bpfspill.core.inputs.generator.tree import Constant, Expression, Object, Place, Storage

_SUFFIXES = {"s32": "", "u32": "u", "s64": "l", "u64": "ul"}


def expression(node: Expression) -> str:
    """Text that can stand as the operand of any operator."""
    if isinstance(node, tree.Variable):
        return node.name
    if isinstance(node, Constant):
        return literal(node.type, node.value)
    if isinstance(node, Place):
        # A narrow bitfield is promoted to int, whatever its declared type.
        return f"({node.type.name}){place(node)}" if node.field.bits else place(node)
    if isinstance(node, tree.Cast):
        return f"({node.type.name}){expression(node.operand)}"
    if isinstance(node, tree.Unary):
        return _unary(node)
    if isinstance(node, tree.Binary):
        return _binary(node)
    if isinstance(node, tree.Condition) and node.operator in OVERFLOWS:
        kind = node.left.type.name
        operands = f"({kind}){expression(node.left)}, ({kind}){expression(node.right)}"
        return f"(s32)__builtin_{node.operator}_overflow({operands}, &({kind}){{0}})"
    if isinstance(node, tree.Condition):
        return f"({expression(node.left)} {node.operator} {expression(node.right)})"
    parts = map(expression, (node.condition, node.then, node.otherwise))
    return "({} ? {} : {})".format(*parts)


def literal(kind: Int, value: int) -> str:
    if kind.bits > 64:
        high, low = divmod(value & kind.mask, 1 << 64)
        return f"({kind.name})((u128){high:#x}ul << 64 | {low:#x}ul)"
    suffix = _SUFFIXES.get(kind.name, "")
    if value == kind.lowest and value:  # Its magnitude has no literal of this type.
        return f"({value + 1:#x}{suffix} - 1)"
    return f"{value}{suffix}" if abs(value) < 1000 else f"{value:#x}{suffix}"


def address(item: Object) -> str:
    return item.name if item.storage is Storage.POINTER else f"&{item.name}"


def place(node: Place) -> str:
    item, field = node.object, node.field
    if not field.name:
        text = f"((any_{field.type.name} *){address(item)})"
    elif item.layout.tag:
        text = f"{item.name}{'->' if item.storage is Storage.POINTER else '.'}{field.name}"
    else:
        text = item.name
    if node.element is not None:
        text += f"[{modulo(node.element, field.length)}]"
    if node.volatile:
        return f"*(volatile {'' if field.name else 'any_'}{field.type.name} *)&{text}"
    return text


def modulo(node: Expression, power_of_two: int) -> str:
    if isinstance(node, Constant):
        return str(node.value % power_of_two)
    return f"({expression(node)} & {power_of_two - 1})"


def _wrapping(kind: Int, operand: Expression) -> str:
    """The operand in a type whose arithmetic doesn't overflow."""
    wide = UNSIGNED[max(kind.bits, 32)]
    return expression(operand) if kind is wide else f"({wide.name}){expression(operand)}"


def _converted(kind: Int, text: str) -> str:
    return f"({text})" if kind.bits >= 32 and not kind.signed else f"({kind.name})({text})"


def _unary(node: tree.Unary) -> str:
    kind, operator = node.type, node.operator
    if operator in "-~":
        return _converted(kind, f"{operator}{_wrapping(kind, node.operand)}")
    operand = expression(node.operand)
    if operator == "bswap":
        return f"({kind.name})__builtin_bswap{kind.bits}({operand})"
    count = f"__builtin_{operator}{'l' * (kind.bits == 64)}({operand})"
    guarded = count if operator == "popcount" else f"{operand} ? {count} : {kind.bits}"
    return f"({kind.name})({guarded})"


def _binary(node: tree.Binary) -> str:
    kind, operator = node.type, node.operator
    if operator in "/%":
        return _division(node)
    # The sum of two promoted operands fits an int, and the optimiser should see that.
    may_overflow = operator in ("*", "<<") or (operator in "+-" and kind.bits >= 32)
    left = _wrapping(kind, node.left) if may_overflow else expression(node.left)
    right = modulo(node.right, kind.bits) if operator in ("<<", ">>") else expression(node.right)
    text = f"{left} {operator} {right}"
    return f"({text})" if kind is S32 and not may_overflow else _converted(kind, text)


def _division(node: tree.Binary) -> str:
    kind = node.type
    # Promotion would make a narrow unsigned division a signed one, which needs v4.
    promoted = not kind.signed and kind.bits < U32.bits
    left = _wrapping(kind, node.left) if promoted else expression(node.left)
    right = expression(node.right)
    text = f"{left} {node.operator} {right}"
    if isinstance(node.right, Constant):
        return _converted(kind, left if node.right.value in (0, -1) else text)
    defined = f"{right} && {right} != -1" if kind.signed else right
    return _converted(kind, f"{defined} ? {text} : {left}")

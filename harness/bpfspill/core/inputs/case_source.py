"""The C that a case stands for."""

from collections.abc import Iterable

from bpfmodel.case import FILL_BYTE, FILLS, Case, Place, constant_byte

PRELUDE = "void use(void *);\n"
_FILL_VALUES = {"zero": "0", "byte": hex(FILL_BYTE), "var": "value"}


def operands(case: Case) -> list[tuple[str, Place, int]]:
    """The role, place and length of each buffer, destination first."""
    if case.src.kind == "self":
        return [("x", case.dst, case.size + abs(case.src.shift))]
    if case.src.kind in FILLS:
        return [("dst", case.dst, case.size)]
    return [("dst", case.dst, case.size), ("src", case.src, case.size)]


def case_source(case: Case, name: str = "f") -> str:
    """A whole C file with the case as the function `name`."""
    return batch_source([(name, case)])


def batch_source(named: Iterable[tuple[str, Case]]) -> str:
    """One C file with a function for each case. Each one's globals start with its name."""
    return PRELUDE + "".join(_definition(case, name) for name, case in named)


def _definition(case: Case, name: str) -> str:
    lines, parameters, declarations, before, after = [], [], [], [], []
    address = {}
    for role, place, length in operands(case):
        variable = f"{name}_{role}"
        declared = f"{variable}_t {variable}"
        lines.append(
            f"typedef struct __attribute__((aligned({place.align}))) "
            f"{{ char b[{length}]; }} {variable}_t;"
        )
        address[role] = variable if place.kind == "ptr" else f"&{variable}"
        if place.kind == "ptr":
            parameters.append(f"{variable}_t *{variable}")
        elif place.kind == "global":
            lines.append(f"{declared};")
        elif place.kind == "const":
            text = "".join(f"\\{constant_byte(index):o}" for index in range(length))
            lines.append(f'static const {declared} = {{"{text}"}};')
        else:
            declarations.append(f"{declared};")
            if role != "dst":
                before.append(f"use(&{variable});")
            if role != "src":
                after.append(f"use(&{variable});")
    if case.src.kind == "var":
        parameters.append("int value")
    body = " ".join([*declarations, *before, _call(case, address), *after])
    lines.append(f"void {name}({', '.join(parameters) or 'void'}) {{ {body} }}")
    return "\n".join(lines) + "\n"


def _call(case: Case, address: dict[str, str]) -> str:
    if case.src.kind == "self":
        buffer = f"({address['x']})->b"
        dst, src = f"{buffer} + {max(0, -case.src.shift)}", f"{buffer} + {max(0, case.src.shift)}"
    else:
        dst, src = address["dst"], address.get("src") or _FILL_VALUES[case.src.kind]
    return f"__builtin_{case.op}({dst}, {src}, {case.size});"

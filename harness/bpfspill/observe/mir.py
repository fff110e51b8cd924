"""Reads machine IR, both as passes print it and as -stop-before writes it."""

import re
from functools import lru_cache

from bpfmodel.mir import Block, Function, Instr, Local, Operand, Reg, Slot
from bpfspill.errors import InputError

_PRINTED = re.compile(
    r"^[ \t]*# Machine code for function (.+?): [^\n]*\n((?:(?![ \t]*# End machine code).*\n)*)"
    r"([ \t]*# End machine code)?",
    re.MULTILINE,
)
_SERIALISED = re.compile(r"^name: +'?(.+?)'?\n((?:(?!\.\.\.\n).*\n)*)(\.\.\.)?", re.MULTILINE)
_BLOCK = re.compile(r"bb\.(\d+)\b.*:$")
_PRINTED_LOCAL = re.compile(r"fi#(\d+): (?:id=\d+ ?)?(?:size=(\d+)|variable sized), align=(\d+)")
_SERIALISED_LOCAL = re.compile(
    r"- \{ id: (\d+), name: [^}]*?(?:size: (\d+),\s+)?alignment: (\d+)", re.DOTALL
)
_CLASS = re.compile(r"%(\d+)(?:\.sub_32)?:(gpr(?:32)?)\b")
_INSTR = re.compile(r"(?:([^=\"&]+) = )?(?:[a-z-]+ )*([A-Z]\w*)(?: (.*))?$")
_OPERAND = re.compile(r'(?:"[^"]*"|<[^>]*>|\([^)]*\)|[^,"<(])+')
_REGISTER = re.compile(r"((?:[a-z-]+ )*)(%|\$[rw])(\d+)(\.sub_32)?(?:[:(].*)?$")
_TRAILER = re.compile(r",? debug-(?:location|instr-number) .*|; [^\"]*$")
_MEMORY_WORDS = ("volatile", "dereferenceable", "invariant")
_NO_INSTRUCTION = (";", "liveins:", "DBG_")


def parse_mir(text: str) -> list[Function]:
    """Every function in `text`, in order. Debug instructions are left out."""
    return [parse_function(name, body) for name, body in split_functions(text)]


def split_functions(text: str) -> list[tuple[str, str]]:
    """The name and the unparsed body of every function."""
    found = _PRINTED.findall(text) or _SERIALISED.findall(text)
    for name, _, end in found:
        if not end:
            raise InputError(f"the machine code of {name} is cut short")
    return [(name, body) for name, body, _ in found]


def parse_function(name: str, body: str) -> Function:
    first_block = re.search(r"^[ \t]*bb\.\d", body, re.MULTILINE)
    if not first_block:
        raise InputError(f"the machine code of {name} has no block")
    header, code = body[: first_block.start()], body[first_block.start() :]
    objects = _PRINTED_LOCAL.findall(header) or _SERIALISED_LOCAL.findall(header)
    return Function(
        name,
        _blocks(name, code),
        {int(number): register_class for number, register_class in _CLASS.findall(code)},
        {int(number): Local(int(size or 0), int(align)) for number, size, align in objects},
    )


def _blocks(name: str, code: str) -> list[Block]:
    blocks: list[Block] = []
    for raw in code.split("\n"):
        line = raw.strip()
        if not line or line.startswith(_NO_INSTRUCTION):
            continue
        if header := _BLOCK.match(line):
            blocks.append(Block(int(header[1]), []))
        elif blocks and line.startswith("successors:"):
            targets = re.findall(r"%bb\.(\d+)", line.partition(";")[0])
            blocks[-1] = blocks[-1]._replace(successors=tuple(map(int, targets)))
        else:
            operation, _, memory = line.partition(" :: ")
            words = tuple(word for word in _MEMORY_WORDS if word in memory) if memory else ()
            instr = _instruction(operation, words)
            if instr is None or not blocks:
                raise InputError(f"can't read this line in the machine code of {name}: {line[:80]}")
            blocks[-1].instrs.append(instr)
    return blocks


@lru_cache(maxsize=1 << 16)
def _instruction(text: str, memory: tuple[str, ...]) -> Instr | None:
    match = _INSTR.match(_TRAILER.sub("", text))
    if not match:
        return None
    defs = [_operand(item)[1] for item in match[1].split(",")] if match[1] else []
    registers = tuple(operand for operand in defs if isinstance(operand, Reg))
    if len(registers) != len(defs):
        return None
    uses: list[Operand] = []
    implicit: dict[str, list[Reg]] = {"implicit": [], "implicit-def": []}
    for item in _OPERAND.findall(match[3] or ""):
        role, operand = _operand(item)
        if isinstance(operand, Reg) and role in implicit:
            implicit[role].append(operand)
        elif role != "mask":
            uses.append(operand)
    return Instr(
        match[2],
        registers,
        tuple(uses),
        tuple(implicit["implicit-def"]),
        tuple(implicit["implicit"]),
        memory,
    )


@lru_cache(maxsize=1 << 16)
def _operand(item: str) -> tuple[str, Operand]:
    """An operand, after the word that says how the instruction holds it."""
    item = item.strip()
    if register := _REGISTER.match(item):
        role = register[1].partition(" ")[0]
        return role, Reg(register[2][-1], int(register[3]), bool(register[4]))
    if re.fullmatch(r"-?\d{1,20}", item):
        return "", int(item)
    if slot := re.match(r"%stack\.(\d+)", item):
        return "", Slot(int(slot[1]))
    if block := re.match(r"%bb\.\d+", item):
        return "", block[0]
    return "mask" if item.startswith(("<regmask", "csr", "CustomRegMask")) else "", item

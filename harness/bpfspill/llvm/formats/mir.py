"""Reads machine IR, both as passes print it and as -stop-before writes it."""

import re
from functools import lru_cache
from typing import Final

from bpfmodel.mir import Block, Function, Instr, Local, Operand, Reg, Slot
from bpfspill.system.errors import InputError

_PRINTED_START: Final = re.compile(r"# Machine code for function (.+?): [^\n]*\n")
_SERIALISED_START: Final = re.compile(r"\nname: +['\"]?(.+?)['\"]?\r?\n")
_FIRST_BLOCK: Final = re.compile(r"^[ \t]*bb\.\d", re.MULTILINE)
_BLOCK: Final = re.compile(r"bb\.(\d{1,9})\b.*:$")
_SUCCESSOR: Final = re.compile(r"%bb\.(\d{1,9})(?:\(\w+\))?")
_PRINTED_OBJECT: Final = re.compile(r"fi#(?!-|\d+: dead).*")
_SERIALISED_OBJECTS: Final = re.compile(r"\nstack: *\r?\n((?:[ -].*\n)*)")
_PRINTED_LOCAL: Final = re.compile(
    r"fi#(\d{1,9}): (?:id=\d+ ?)?(?:size=(\d{1,20})|variable sized), align=([1-9]\d{0,19}),"
)
_SERIALISED_LOCAL: Final = re.compile(
    r" id: (\d{1,9}), name: [^}]*?(?:size: (\d{1,20})|variable-sized,\s+offset: 0),"
    r"\s+alignment: ([1-9]\d{0,19}),"
)
_STRING: Final = re.compile(r'"[^"]*"')
_INSTR: Final = re.compile(r'(?:([^="&]+) = )?(?:[a-z-]+ )*([A-Z]\w*)(?: (.*))?')
_ITEM: Final = re.compile(r'(?:"[^"]*"|<[^>]*>|\([^)]*\)|[^,])+')
_REGISTER: Final = re.compile(
    r"((?:[a-z-]+ )*)(%|\$[rw])(\d{1,9})(\.sub_32)?(?::(gpr|gpr32))?(?:\(tied-def \d+\))?"
)
_INTEGER: Final = re.compile(r"-?\d{1,20}")
_NUMBERED: Final = re.compile(r"%(stack|bb)\.(\d{1,9})(?:\.(?:<[^>]*>|\S+))?")
_SYMBOL: Final = re.compile(
    r'[@&](?:"[^"]*"|[\w.$-]+)(?: [-+] \d+)?|%(?:subreg|const|jump-table|fixed-stack)\.\w+'
    r"|blockaddress\(.*\)|\$noreg"
)
_MASK: Final = re.compile(r"csr\w*|<regmask.*>|CustomRegMask\(.*\)")
_CALLER_SAVED: Final = re.compile(r"\$r([0-5])\b")
_ANNOTATION: Final = re.compile(r"debug-(?:location|instr-number) .*|!.*|<0x\w+>.*")
_ASM_NOISE: Final = re.compile(r'("[^"]*")| /\*.*?\*/| \[[a-z]+\]')
_ASM_KEYWORDS: Final = re.compile(r"\$\d+:\[.*\]|(?!.*[%(]|.* \$)[a-z].*")
_MEMORY_WORDS: Final = ("volatile", "dereferenceable", "invariant")
_NO_INSTRUCTION: Final = (";", "liveins:", "DBG_")

# The register class that a line gives each virtual register, where it does.
_Classes = tuple[tuple[int, str], ...]


class _Unreadable(Exception):
    pass


def parse_mir(text: str) -> list[Function]:
    """Every function in `text`, in order. Debug instructions are left out."""
    return [parse_function(name, body) for name, body in split_functions(text)]


def split_functions(text: str) -> list[tuple[str, str]]:
    """The name and the unparsed body of every function."""
    printed = _cut(text, _PRINTED_START, "# End machine code")
    return printed or _cut("\n" + text, _SERIALISED_START, "\n...")


def _cut(text: str, start: re.Pattern[str], end_mark: str) -> list[tuple[str, str]]:
    found = []
    heads = list(start.finditer(text))
    for head, limit in zip(heads, [*(h.start() for h in heads[1:]), len(text)], strict=False):
        end = text.find(end_mark, head.end(), limit)
        if end < 0:
            raise InputError(f"the machine code of {head[1]} is cut short")
        found.append((head[1], text[head.end() : text.rfind("\n", 0, end + 1) + 1]))
    return found


def parse_function(name: str, body: str) -> Function:
    first_block = _FIRST_BLOCK.search(body)
    if not first_block:
        raise InputError(f"the machine code of {name} has no block")
    header, code = body[: first_block.start()], body[first_block.start() :]
    function = Function(name, [], {}, _locals(name, header))
    for raw in code.split("\n"):
        line = raw.strip()
        try:
            if line and not line.startswith(_NO_INSTRUCTION):
                _add_line(function, line, header)
        except _Unreadable:
            raise _unreadable(name, line) from None
    _check_blocks(function)
    return function


def _unreadable(name: str, line: str) -> InputError:
    return InputError(f"can't read this line in the machine code of {name}: {line[:80]}")


def _locals(name: str, header: str) -> dict[int, Local]:
    """Frame objects that are dead, or that belong to the caller, are left out."""
    entries = _PRINTED_OBJECT.findall(header)
    if listed := _SERIALISED_OBJECTS.search(header):
        entries = listed[1].split("- {")[1:]
    found = {}
    for entry in entries:
        local = _PRINTED_LOCAL.match(entry) or _SERIALISED_LOCAL.match(entry)
        if not local:
            raise _unreadable(name, " ".join(entry.split()))
        found[int(local[1])] = Local(int(local[2] or 0), int(local[3]))
    return found


def _add_line(function: Function, line: str, header: str) -> None:
    blocks = function.blocks
    if line.startswith("bb."):
        label = _BLOCK.match(line)
        if not label:
            raise _Unreadable
        blocks.append(Block(int(label[1]), []))
    elif line.startswith("successors:"):
        blocks[-1] = Block(blocks[-1].number, blocks[-1].instrs, _successors(line))
    else:
        instr, classes = _instruction(*_without_remarks(line))
        blocks[-1].instrs.append(instr)
        for number, register_class in classes:
            function.classes[number] = register_class or _declared_class(number, header)


def _check_blocks(function: Function) -> None:
    numbers = {block.number for block in function.blocks}
    if len(numbers) < len(function.blocks):
        raise InputError(f"two blocks in the machine code of {function.name} have one number")
    for block in function.blocks:
        for successor in block.successors:
            if successor not in numbers:
                raise InputError(f"the machine code of {function.name} has no bb.{successor}")


def _successors(line: str) -> tuple[int, ...]:
    listed = line.removeprefix("successors:").partition(";")[0]
    numbers = []
    for item in listed.replace(",", " ").split():
        successor = _SUCCESSOR.fullmatch(item)
        if not successor:
            raise _Unreadable
        numbers.append(int(successor[1]))
    return tuple(numbers)


def _declared_class(number: int, header: str) -> str:
    """Serialised MIR gives the class of an inline assembly's output only in its header."""
    declared = re.search(rf"id: {number}, class: (gpr(?:32)?),", header)
    if not declared:
        raise _Unreadable
    return declared[1]


def _without_remarks(line: str) -> tuple[str, tuple[str, ...]]:
    """The line up to its memory operand or comment, and the words of the first that matter."""
    bare = _STRING.sub(lambda string: "_" * len(string[0]), line) if '"' in line else line
    operation, _, memory = bare.partition(";")[0].partition(" :: ")
    flags = memory.partition(" from ")[0].partition(" into ")[0]
    return line[: len(operation)], _memory_words(flags)


@lru_cache(maxsize=1 << 8)
def _memory_words(flags: str) -> tuple[str, ...]:
    return tuple(word for word in _MEMORY_WORDS if word in flags.partition(" on ")[0])


@lru_cache(maxsize=1 << 16)
def _instruction(text: str, memory: tuple[str, ...]) -> tuple[Instr, _Classes]:
    match = _INSTR.fullmatch(text)
    if not match:
        raise _Unreadable
    results, opcode, operands = match.groups("")
    items = [f"def {item.strip()}" for item in results.split(",")] if results else []
    items += _asm_items(operands) if opcode.startswith("INLINEASM") else _items(operands)
    defs: list[Reg] = []
    uses: list[Operand] = []
    implicit_defs: list[Reg] = []
    implicit_uses: list[Reg] = []
    preserved: tuple[Reg, ...] = ()
    classes = []
    for item in items:
        role, operand, register_class = _operand(item)
        if role == "use":
            uses.append(operand)
        elif role == "mask":
            preserved = tuple([Reg("r", int(number)) for number in _CALLER_SAVED.findall(item)])
        elif isinstance(operand, Reg):
            if role == "def":
                defs.append(operand)
                if operand.bank == "%":
                    classes.append((operand.number, register_class))
            else:
                (implicit_uses if role == "implicit" else implicit_defs).append(operand)
    instr = Instr(
        opcode,
        tuple(defs),
        tuple(uses),
        tuple(implicit_defs),
        tuple(implicit_uses),
        memory,
        preserved,
    )
    return instr, tuple(classes)


def _items(operands: str) -> list[str]:
    if '"' in operands or "<" in operands or "Mask(" in operands or "address(" in operands:
        return [item.strip() for item in _ITEM.findall(operands)]
    listed = operands.partition(" debug-location ")[0].rstrip(", ")
    return listed.split(", ") if listed else []


def _asm_items(operands: str) -> list[str]:
    """The template and the operands, without the flag word that comes before each group of them.

    Serialised MIR may give the flag words as numbers, each with the size of its group in it.
    """
    items = _items(_ASM_NOISE.sub(r"\1", operands))
    kept = items[:1]
    has_numbers = len(items) > 1 and _INTEGER.fullmatch(items[1])
    group_left = 0
    for item in items[2:] if has_numbers else items[1:]:
        if has_numbers and not group_left and _INTEGER.fullmatch(item):
            group_left = (int(item) & 0xFFFF) >> 3
        elif not _ASM_KEYWORDS.fullmatch(item):
            kept.append(item)
            group_left = max(0, group_left - 1)
    return kept


@lru_cache(maxsize=1 << 16)
def _operand(item: str) -> tuple[str, Operand, str]:
    """How the instruction holds an operand, the operand, and its register class if given."""
    if register := _REGISTER.fullmatch(item):
        flag = register[1].partition(" ")[0]
        role = flag if flag in ("def", "implicit", "implicit-def") else "use"
        reg = Reg(register[2][-1], int(register[3]), bool(register[4]))
        return role, reg, register[5] or ""
    if _INTEGER.fullmatch(item):
        return "use", int(item), ""
    if numbered := _NUMBERED.fullmatch(item):
        number = int(numbered[2])
        return "use", Slot(number) if numbered[1] == "stack" else f"%bb.{number}", ""
    if _SYMBOL.fullmatch(item):
        return "use", item, ""
    if _MASK.fullmatch(item):
        return "mask", item, ""
    if _ANNOTATION.fullmatch(item):
        return "annotation", item, ""
    raise _Unreadable

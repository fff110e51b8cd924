"""Optimised IR with every difference of spelling between releases taken out.

What stays of an instruction is its operation, integer types, alignments, constants and operands.
Attributes, metadata, flags and pointer types go. So do casts between pointers and constant
offsets, which releases spell in too many ways: an address counts as its base and its variable
indices, and a changed offset shows in selection.
"""

import re

_FUNCTION = re.compile(r'^define [^\n]*?@("[^"]*"|[-\w.$]+)\(.*\n((?:(?!}).*\n)*)', re.MULTILINE)
_GLOBAL = re.compile(r'^(@"[^"]*"|@[-\w.$]+) = .*, align (\d+)', re.MULTILINE)
_TOKEN = re.compile(r';.*|[%@!]?"[^"]*"|[%@!#]?[-\w.$]+|[][(){}*=]')
_NAMED_TYPE = re.compile(r"^(%\S+) = type ", re.MULTILINE)
_MANGLING = re.compile(r"(\.(p\d\w*|i\d+))+$")
_INTEGER = re.compile(r"i?-?\d+")
_ANNOTATION = re.compile(r"#dbg_|@llvm\.(dbg|lifetime|assume|experimental\.noalias)\b")
_ADDRESSING = ("getelementptr", "bitcast")
# Older releases leave their alignment unsaid.
_ALWAYS_ALIGNED = ("atomicrmw", "cmpxchg")
_BEFORE_OPERANDS = ("%", "@", '"', "inttoptr")
_MEANINGFUL = {"align", "volatile", "atomic", "null", "true", "false", "undef", "asm"}
_MEANINGFUL |= {"eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"}
_MEANINGFUL |= {"add", "sub", "and", "or", "xor", "xchg"}

# A token, or a bracket followed by all that it encloses.
Tree = str | list["Tree"]


def plain_functions(ir: str) -> dict[str, list[str]]:
    """The instructions of each function that the IR defines."""
    alignments = dict(_GLOBAL.findall(ir))
    types = set(_NAMED_TYPE.findall(ir))
    return {
        name.strip('"'): _plain_body(body, alignments, types)
        for name, body in _FUNCTION.findall(ir)
    }


def _plain_body(body: str, alignments: dict[str, str], types: set[str]) -> list[str]:
    addresses: dict[str, list[str]] = {}
    instructions = []
    for line in re.sub(r"\n    +(?=i\d)|\n  (?=\])", " ", body).split(
        "\n"
    ):  # A switch spans lines.
        tree = _parsed(line)
        if not line.startswith("  ") or not tree or _ANNOTATION.search(line):
            continue
        result = [str(tree[0]), "="] if tree[1:2] == ["="] else []
        opcode, *rest = (part for part in tree[len(result) :] if part not in ("tail", "notail"))
        words = [word for word in _operands(rest) if word not in types]
        if opcode in _ALWAYS_ALIGNED and "align" in words:
            del words[words.index("align") :]
        if opcode in _ADDRESSING and "ptr" in rest:
            values = (word for word in words if word[0] in "%@")
            addresses[result[0]] = [part for word in values for part in addresses.get(word, [word])]
        else:
            instructions.append([*result, str(opcode), *words])
    numbers: dict[str, str] = {}

    def spell(word: str) -> str:
        if word.startswith("%"):
            return numbers.setdefault(word, f"%{len(numbers)}")
        return f"{word}:{alignments[word]}" if word in alignments else word

    return [
        " ".join("+".join(map(spell, addresses.get(word, [word]))) for word in words)
        for words in instructions
    ]


def _parsed(line: str) -> list[Tree]:
    """With brackets nested, and each typed pointer turned into `ptr`."""
    open_brackets: list[list[Tree]] = [[]]
    for token in _TOKEN.findall(line):
        inside = open_brackets[-1]
        if token.startswith((";", "!")):
            break
        if token in "([{":
            inside.append(group := list[Tree]([token]))
            open_brackets.append(group)
        elif token in ")]}":
            open_brackets = open_brackets[:-1] or open_brackets
        elif token == "*":
            is_function = isinstance(inside[-1], list) and inside[-1][0] == "("
            inside[-2 if is_function else -1 :] = ["ptr"]
        else:
            inside.append("undef" if token == "poison" else token)
    return open_brackets[0]


def _operands(parts: list[Tree]) -> list[str]:
    words: list[str] = []
    for previous, part in zip(["", *parts], parts, strict=False):
        if isinstance(part, list):
            words += _enclosed(previous, part)
        elif part.startswith("@llvm."):
            words.append(_MANGLING.sub("", part))
        elif (previous, part) == ("align", "1"):
            words.pop()
        elif part in _MEANINGFUL or part[0] in '%@"' or _INTEGER.fullmatch(part):
            words.append(part)
    return words


def _enclosed(previous: Tree, group: list[Tree]) -> list[str]:
    words = _operands(group[1:])
    if group[0] != "(" or isinstance(previous, list) or previous.startswith(_BEFORE_OPERANDS):
        return words
    # A constant address, or else the argument of an attribute.
    return [word for word in words if word.startswith("@")]

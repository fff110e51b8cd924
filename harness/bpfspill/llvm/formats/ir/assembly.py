"""The text and the constraints of inline asm, and the statements of BPF's assembly language."""

import re
from typing import NamedTuple

from bpfspill.llvm.formats.ir.instructions import Instruction
from bpfspill.llvm.formats.ir.tokens import IrError, string_bytes

_ASM = re.compile(r' asm [a-z ]*"([^"]*)", "([^"]*)"')
_COMMENT = re.compile(r"/\*.*?\*/|(?://|#)[^\n]*", re.DOTALL)
_LABEL = re.compile(r"([\w.$]+):\s*")
_REGISTER = r"\$[0-9]+|[rw][0-9]+"
_VALUE = r"\$[0-9]+|[-+]?\w+"
_MEMORY = (
    rf"\*\((?P<signed>[us])(?P<bits>8|16|32|64)\*\)"
    rf"(?:\((?P<base>{_REGISTER})(?P<offset>[-+](?:{_VALUE}))?\)|(?P<operand>\$[0-9]+))"
)
_TARGET = r"(?P<target>[-+]?[\w.$]+)"
# They match a statement whose spaces have been taken out.
_FORMS = {
    "exit": r"exit",
    "call": rf"call(?P<right>{_VALUE})",
    "goto": rf"goto{_TARGET}",
    "may_goto": rf"may_goto{_TARGET}",
    "if": rf"if(?P<left>{_REGISTER})(?P<operator>==|!=|s?[<>]=?|&)"
    rf"(?P<right>{_VALUE}?)goto{_TARGET}",
    "load": rf"(?P<left>{_REGISTER})={_MEMORY}",
    "store": rf"{_MEMORY}=(?P<right>{_VALUE})",
    "wide": rf"(?P<left>{_REGISTER})=(?P<right>[-\w.$]+)ll",
    "unary": rf"(?P<left>{_REGISTER})=(?P<operator>-|be|le|bswap|\(s)(?P<bits>8|16|32|64)?\)?"
    rf"(?P<right>{_REGISTER})",
    "binary": rf"(?P<left>{_REGISTER})(?P<operator>[-+*&|^]|s?[/%]|<<|s?>>|)=(?P<right>{_VALUE})",
}


class Statement(NamedTuple):
    # A key of _FORMS. Empty for a statement that has none of those forms.
    form: str
    text: str
    parts: dict[str, str]
    labels: tuple[str, ...] = ()


class InlineAsm(NamedTuple):
    statements: list[Statement]
    # One for each operand, in the order that the text numbers them.
    constraints: list[str]
    # Such as "r1" and "memory".
    clobbers: frozenset[str]


def read_inline_asm(call: Instruction) -> InlineAsm:
    """The statements end with one of the form "end", which takes any last label."""
    found = _ASM.search(call.text)
    if not found:
        raise IrError(f"can't read the IR: expected inline asm in {str(call)[:120]!r}")
    text = string_bytes(found[1]).decode(errors="replace").replace("${:uid}", "_")
    text = re.sub(r"\$\{([0-9]+)(?::[lc])?\}", r"$\1", _COMMENT.sub("", text))
    statements: list[Statement] = []
    labels: list[str] = []
    for line in map(str.strip, re.split(r"[\n;]", text)):
        while label := _LABEL.match(line):
            labels.append(label[1])
            line = line[label.end() :]
        if line:
            statements.append(_statement(line)._replace(labels=tuple(labels)))
            labels = []
    words = found[2].split(",") if found[2] else []
    return InlineAsm(
        [*statements, Statement("end", "", {}, tuple(labels))],
        [word for word in words if not word.startswith("~")],
        frozenset(word[2:-1] for word in words if word.startswith("~")),
    )


def _statement(line: str) -> Statement:
    packed = "".join("goto" if word == "gotol" else word for word in line.split())
    for form, pattern in _FORMS.items():
        if found := re.fullmatch(pattern, packed):
            return Statement(form, line, found.groupdict(""))
    return Statement("", line, {})

"""Cuts a real program's IR down to one function, before any reducer looks at it."""

import re

from bpfspill.llvm.formats.ir import Module
from bpfspill.llvm.formats.ir.tokens import global_names, plain_name

_LINKAGE = re.compile(r"^define (?:internal|private) ")
_KEPT_ALIVE = re.compile(r"(?m)^@llvm\.(?:compiler\.)?used = .*\n")
_DEBUG_INFO = re.compile(
    r'("[^"\n]*")|^!.*\n|^ *#dbg_.*\n|^.*@llvm\.dbg\..*\n|,? ![\w.]+ !\d+', re.M
)
_LEAST_DEBUG_INFO = """
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!1}
!0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !2, emissionKind: FullDebug)
!1 = !{i32 2, !"Debug Info Version", i32 3}
!2 = !DIFile(filename: "reduced.c", directory: "")
!3 = !DICompositeType(tag: DW_TAG_structure_type, name: "relocated", elements: !{})
!4 = !DISubroutineType(types: !{null})
"""
_FIRST_FREE_NODE = 5


def only_function(ir: str, name: str) -> str:
    """The function, and the functions and variables that it names, and so on.

    A function that only a variable names, as a map of tail calls does, loses its body.
    """
    module = Module(_KEPT_ALIVE.sub("", ir))
    if name not in module.functions:
        return ir
    spans = {each.name: (each.span[0], each.span[1] + 1) for each in module.functions.values()}
    spans |= {each.name: each.span for each in module.declarations.values()}
    for line in re.finditer(r'(?m)^(@(?:"[^"]*"|\S+)) = .*', module.text):
        spans[plain_name(line[1])] = line.span()
    kept, pending, called = {name}, [name], {name}
    while pending:
        user = pending.pop()
        named = set(map(plain_name, global_names(module.text[slice(*spans[user])]))) & spans.keys()
        fresh = named - (called if user in module.functions else kept)
        kept |= named
        called |= named if user in module.functions else set()
        pending += [each for each in fresh if each in called or each not in module.functions]
    edits = {span: "" for each, span in spans.items() if each not in kept}
    for stub in (module.functions[each] for each in kept - called if each in module.functions):
        edits[stub.span] = f"{stub.header}\n  unreachable\n"
    # With no caller left, a static function would be deleted.
    function = module.functions[name]
    edits[function.span] = _LINKAGE.sub("define ", function.text)
    return module.edited(edits)


def with_least_debug_info(ir: str) -> str:
    """CO-RE needs debug info, but only to name a type: the offsets are in the globals' names.

    The types of a kernel's structs are most of such a file, so one empty struct replaces them.
    """
    module = Module(_DEBUG_INFO.sub(lambda found: found[1] or "", ir))
    relocated = set(re.findall(r"(?m)^(@\S+) = .*!llvm\.preserve\.access\.index", ir))
    edits, nodes = {}, []
    for name in relocated:
        if variable := module.variable(name):
            line, mark, group = module.text[slice(*variable.span)].rpartition(" #")
            edits[variable.span] = f"{line}, !llvm.preserve.access.index !3{mark}{group}"
    for number, function in enumerate(module.functions.values()):
        scope = _FIRST_FREE_NODE + number
        nodes.append(
            f'!{scope} = distinct !DISubprogram(name: "f{number}", file: !2, type: !4, unit: !0,'
            " spFlags: DISPFlagDefinition)\n"
        )
        start = function.span[0]
        edits[start, start + len(function.header)] = f"{function.header[:-1]}!dbg !{scope} {{"
        for call in function.instructions:
            if call.callee and plain_name(call.callee) in module.functions:
                text = module.text[slice(*call.span)]
                edits[call.span] = f"{text}, !dbg !DILocation(line: 0, scope: !{scope})"
    return module.edited(edits) + _LEAST_DEBUG_INFO + "".join(nodes)

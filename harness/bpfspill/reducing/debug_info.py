"""Takes nearly all of the debug info out of IR that can't do without it."""

import re

from bpfspill.llvm.formats.ir import Module
from bpfspill.llvm.formats.ir.tokens import plain_name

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

from bpfspill.llvm.compiler import WITH_USE_ORDERS, Unit, build, optimised_ir
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.formats.ir.cutting import only_functions

SOURCE = b"""long counted, unrelated;
static __attribute__((noinline)) long callee(long n) { return counted += n; }
long other(long *p, int n) { long s = 0; while (n--) s = s * p[n] + unrelated; return s; }
static __attribute__((noinline)) long wanted(long *p, int n) {
  long s = 1;
  for (int i = 0; i < n; i++) s += p[i] > s ? callee(s) : p[i] * s;
  return s;
}
long caller(long *p, int n) { return wanted(p, n) + 1; }
"""


def test_a_function_keeps_its_code_and_its_callees(toolchain):
    clang = toolchain("22")
    ir = optimised_ir(clang, Unit(SOURCE, ("-g", *WITH_USE_ORDERS)))
    whole, cut = (
        read_object(build(clang, Unit(text.encode(), (), True)).object)
        for text in (ir, only_functions(ir, ["wanted"]))
    )
    assert set(cut.functions) == {"wanted", "callee"}
    assert "unrelated" not in cut.symbols
    opcodes = [
        [each.opcode for each in elf.functions["wanted"].instructions] for elf in (whole, cut)
    ]
    assert opcodes[0] == opcodes[1]

import pytest

from bpfspill.core.oracle.execute import Mock, Pointer
from bpfspill.core.oracle.reference import Discarded
from bpfspill.core.oracle.reference.running import IrExecutable
from bpfspill.llvm.formats.ir import Module

GLOBALS = """
@table = constant [2 x i16] [i16 258, i16 772], align 2
@pointer = constant ptr getelementptr (i8, ptr @table, i64 2), align 8
@other = alias [2 x i16], ptr @table
@"llvm.task:0:24$0:3" = external global i64
declare i32 @memcmp(ptr, ptr, i64)
declare void @use(ptr)
!0 = !{i8 0, i8 2}
!1 = !{}
"""


def run(body, *arguments, result="i8", parameters="i8 %a, i8 %b", order="e", mocks=None):
    """`body` has its instructions between semicolons, and gives %r."""
    lines = [line.strip() for line in body.split(" ; ")]
    text = "".join(f"{'' if line.endswith(':') else '  '}{line}\n" for line in lines)
    ir = f'target datalayout = "{order}"\ndefine {result} @f({parameters}) {{\n{text}'
    ir += f"  ret {result} %r\n}}\n{GLOBALS}"
    return IrExecutable(Module(ir)).run("f", arguments or (0, 0), mocks, step_limit=1000)


@pytest.mark.parametrize(
    ("instruction", "kept", "result", "broken"),
    [
        ("add nsw i8 %a, %b", (255, 255), 254, (127, 1)),
        ("add nuw i8 %a, %b", (127, 1), 128, (255, 1)),
        ("sub nuw i8 %a, %b", (128, 1), 127, (0, 1)),
        ("sub nsw i8 %a, %b", (0, 1), 255, (128, 1)),
        ("mul nsw i8 %a, %b", (192, 2), 128, (64, 2)),
        ("shl nuw i8 %a, %b", (64, 1), 128, (128, 1)),
        ("shl nsw i8 %a, %b", (192, 1), 128, (64, 1)),
        ("lshr i8 %a, %b", (128, 7), 1, (128, 8)),
        ("ashr exact i8 %a, %b", (128, 7), 255, (129, 7)),
        ("or disjoint i8 %a, %b", (1, 2), 3, (3, 2)),
        ("udiv exact i8 %a, %b", (250, 5), 50, (251, 5)),
        ("urem i8 %a, %b", (251, 5), 1, (1, 0)),
        ("sdiv i8 %a, %b", (249, 2), 253, (128, 255)),
        ("srem i8 %a, %b", (249, 2), 255, (128, 255)),
        ("icmp samesign ult i8 %a, %b", (128, 129), 1, (1, 129)),
        ("zext nneg i8 %a to i16", (127, 0), 127, (128, 0)),
        ("trunc nuw i8 %a to i4", (15, 0), 15, (16, 0)),
        ("trunc nsw i8 %a to i4", (255, 0), 15, (15, 0)),
        ("call i8 @llvm.abs.i8(i8 %a, i1 true)", (255, 0), 1, (128, 0)),
        ("call i8 @llvm.cttz.i8(i8 %a, i1 true)", (8, 0), 3, (0, 0)),
        ("call range(i8 -2, 2) i8 @llvm.smax.i8(i8 %a, i8 %b)", (255, 128), 255, (2, 0)),
    ],
)
def test_a_promise_holds_or_the_run_is_discarded(instruction, kept, result, broken):
    assert run(f"%r = {instruction}", *kept).result == result
    with pytest.raises(Discarded):
        run(f"%r = {instruction}", *broken)


LOCAL = "%p = alloca i32, align 4 ; "
ODD = LOCAL + "%q = getelementptr i8, ptr %p, i64 1 ; store i16 7, ptr %q, align 2 ; "
NUMBER = LOCAL + "%n = ptrtoint ptr %p to i64 ; "
ORDER = "%c = call i32 @memcmp(ptr @table, ptr getelementptr (i8, ptr @table, i64 2), i64 2) ; "


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("%r = select i1 true, i8 5, i8 poison", 5),
        ("%r = and i8 undef, 0", 0),
        ("%x = or i8 undef, 15 ; %r = shl i8 %x, 4", 0xF0),
        ("%x = and i8 undef, 7 ; %r = icmp ult i8 %x, 8", 1),
        ("%x = freeze i8 poison ; %r = and i8 %x, 0", 0),
        (LOCAL + "store i8 9, ptr %p ; %x = load i32, ptr %p ; %r = trunc i32 %x to i8", 9),
        (ODD + "%r = load i16, ptr %q, align 2", 7),
        (NUMBER + "%r = and i64 %n, 3", 0),
        (NUMBER + "%m = add i64 %n, 3 ; %r = sub i64 %m, %n", 3),
        (LOCAL + "%r = icmp eq ptr %p, @table", 0),
        (LOCAL + "%q = getelementptr inbounds i8, ptr %p, i64 4 ; %r = icmp ult ptr %p, %q", 1),
        ("%p = load ptr, ptr @pointer ; %r = load i16, ptr %p", 772),
        ("%r = load i16, ptr @other", 258),
        ('%r = load i64, ptr @"llvm.task:0:24$0:3"', 24),
        (ORDER + "%r = icmp slt i32 %c, 0", 1),
        (ORDER + "%r = icmp eq i32 %c, 0", 0),
        ('%r = call i8 asm "$0 &= 6", "=r,0"(i8 -1)', 6),
        ('%r = call i64 asm "if $0 < 9 goto +1\\0A$0 = 9", "=r,0"(i64 12)', 9),
        ('%r = call i64 asm "goto l0\\0A$0 = $1\\0Al0: $0 += $1", "=r,ri,0"(i32 -1, i64 5)', 4),
    ],
)
def test_what_every_choice_of_the_unknown_agrees_on_is_known(body, result):
    assert run(body).result == result


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("%r = and i8 poison, 0", "depends on poison"),
        ("%r = xor i8 undef, 1", "depends on undef"),
        ("%r = freeze i8 poison", "leaves open"),
        ("br i1 undef, label %x, label %x ; x: ; %r = add i8 0, 0", "a branch depends on undef"),
        (LOCAL + "%x = load i8, ptr %p, !noundef !1 ; %r = add i8 0, 0", "noundef"),
        (LOCAL + "store i8 2, ptr %p ; %r = load i8, ptr %p, !range !0", "poison"),
        (LOCAL + "%r = load i64, ptr %p, align 4", "leaves the bounds of a local"),
        (ODD + "store i16 1, ptr %p ; %r = add i8 0, 0", "misaligned or hidden access overlaps"),
        (ODD + "%r = atomicrmw add ptr %q, i16 1 seq_cst, align 2", "misaligned atomic"),
        (LOCAL + "%q = getelementptr inbounds i8, ptr %p, i64 5 ; %r = load i8, ptr %q", "poison"),
        (LOCAL + "store i8 1, ptr %p ; call void @llvm.lifetime.start.p0(ptr %p)", "lifetime"),
        (LOCAL + "call void @llvm.lifetime.end.p0(ptr %p) ; store i8 1, ptr %p", "lifetime"),
        (NUMBER + "%r = and i64 %n, 4", "leaves open"),
        (LOCAL + "%r = icmp ult ptr %p, @table", "leaves open"),
        (ORDER + "%r = icmp eq i32 %c, -1", "leaves open"),
        ("store i8 0, ptr @table", "writes to table"),
        ("%r = load i8, ptr null", "null pointer"),
        ("call void @use(ptr noundef nonnull null)", "noundef"),
        ("call void @llvm.assume(i1 false)", "assumption"),
        ("br label %x ; x: ; br label %x ; y:", "doesn't return within"),
        ('call void asm "$0 = 1", "r"(i64 2)', "no output or clobber"),
        ('%r = call i8 asm "$0 >>= 1", "=r,0"(i8 2)', "leaves open"),
        ('call void asm ".byte 1", ""()', "can't run the inline asm `.byte 1`"),
        ("%r = fadd float 1.000000e+00, 2.000000e+00", "can't run the instruction fadd"),
    ],
)
def test_what_the_ir_does_not_settle_is_discarded(body, reason):
    with pytest.raises(Discarded, match=reason):
        run(body)


@pytest.mark.parametrize(("order", "stored"), [("e", b"\2\1"), ("E", b"\1\2")])
def test_memory_has_the_byte_order_of_the_module(order, stored):
    body = LOCAL + "store i16 258, ptr %p ; call void @use(ptr %p) ; %r = load i8, ptr @table"
    found = run(body, order=order, mocks={"use": Mock([Pointer(2)])})
    assert (found.calls[0].arguments, found.result) == ((stored,), stored[0])

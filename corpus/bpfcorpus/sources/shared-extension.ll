; One value extended both ways. On release 10 the two share a shift, which the peephole erases.
target triple = "bpf"
define void @both_ways(i32 %a, i32 %b, i64* %out) {
  %v = udiv i32 %a, %b
  %unsigned = zext i32 %v to i64
  %signed = sext i32 %v to i64
  store volatile i64 %unsigned, i64* %out, align 8
  store volatile i64 %signed, i64* %out, align 8
  ret void
}

; Up to release 13 the backend claims that register plus register is an addressing mode, so the
; sum is rebuilt beside the load. It gives up on a large offset, which release 14 moves instead.
target triple = "bpf"
define i8 @indexed(i8* %p, i64 %i, i1 %wanted) {
  %at = getelementptr i8, i8* %p, i64 %i
  br i1 %wanted, label %read, label %none
read:
  %v = load i8, i8* %at, align 1
  ret i8 %v
none:
  ret i8 0
}

define i8 @far(i8* %p, i1 %wanted) {
  %at = getelementptr i8, i8* %p, i64 70000
  br i1 %wanted, label %read, label %none
read:
  %v = load i8, i8* %at, align 1
  ret i8 %v
none:
  ret i8 0
}

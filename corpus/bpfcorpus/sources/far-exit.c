/* The early exit has to jump over 32,768 instructions. The assembler repeats them, for speed. */
long fill(volatile unsigned long *out, unsigned long value)
{
	if (!value)
		return 0;
	asm volatile(".rept 32768\n *(u64 *)(%0 + 0) = %1\n .endr" : : "r"(out), "r"(value) : "memory");
	return 1;
}

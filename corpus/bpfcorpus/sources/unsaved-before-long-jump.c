/* The jump to the store is long enough for v4 to rewrite it, which hides that r1 and r2 are live. */
#if __has_attribute(bpf_fastcall)
__attribute__((bpf_fastcall))
#endif
static unsigned (*const processor)(void) = (void *)8;

#define FOUR(x) x x x x
#define MANY(x) FOUR(FOUR(FOUR(FOUR(FOUR(FOUR(FOUR(x)))))))

long note_on_first(int *note, long value)
{
	if (processor() != 0) {
		/* They count as 16,384 instructions, and leave none. */
		MANY(asm volatile("");)
		return 1;
	}
	*note = value;
	return 0;
}

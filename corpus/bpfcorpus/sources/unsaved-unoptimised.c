/* The first operand stays in a register across the helper, and nothing saves it. */
#if __has_attribute(bpf_fastcall)
__attribute__((bpf_fastcall))
#endif
static unsigned (*const processor)(void) = (void *)8;

long plus_processor(void *unused, long base)
{
	return (base | 4) + (base ^ 5) * processor();
}

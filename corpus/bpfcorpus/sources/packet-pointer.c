/* The kernel turns the 32-bit loads of these fields into loads of 64-bit pointers. */
struct xdp_md { unsigned data, data_end, data_meta, ingress_ifindex; };
#define PROGRAM __attribute__((section("xdp")))

/* The load and its extension are neighbours, so they become one instruction. */
PROGRAM int first_byte(struct xdp_md *ctx)
{
	unsigned char *at = (void *)(long)ctx->data;
	return at + 1 > (unsigned char *)(long)ctx->data_end ? 0 : *at & 3;
}

/* A phi stands between them, so the pointer is whole only if the peephole removes the extension. */
PROGRAM int chosen_byte(volatile struct xdp_md *ctx)
{
	unsigned start;
	if (ctx->ingress_ifindex == 7) {
		start = ctx->data_meta;
		__asm__ volatile("" ::: "memory");
	} else {
		start = ctx->data;
		__asm__ volatile("" :: "i"(1) : "memory");
	}
	unsigned char *at = (void *)(long)start;
	return at + 1 > (unsigned char *)(long)ctx->data_end ? 0 : *at & 3;
}

/* The peephole gives up on a cycle of phis, so this pointer is truncated even with it. */
PROGRAM int in_a_loop(volatile struct xdp_md *ctx)
{
	unsigned start = ctx->data;
#pragma nounroll
	for (int turn = 0; turn < 4; turn++)
		if (ctx->ingress_ifindex == turn)
			start = ctx->data_meta;
	unsigned char *at = (void *)(long)start;
	return at + 1 > (unsigned char *)(long)ctx->data_end ? 0 : *at & 3;
}

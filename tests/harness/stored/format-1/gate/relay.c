#ifndef EXTRA
#define EXTRA 0
#endif
static long (*const read_into)(void *, unsigned, const void *) = (void *)113;

static __attribute__((noinline)) int peek(void *from)
{
	char field[72 + EXTRA];
	read_into(field, sizeof field, from);
	return field[2];
}

__attribute__((section("tc"))) int relay(void *ctx)
{
	char header[136];
	read_into(header, sizeof header, ctx);
	return peek(ctx) + header[3];
}

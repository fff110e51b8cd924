/* The program's one call copies 6 bytes, so its memcpy loses the length. The assignment needs it. */
static __attribute__((noinline)) void *memcpy(void *to, const void *from, unsigned long length)
{
	for (unsigned long i = 0; i < length; i++)
		((volatile char *)to)[i] = ((const char *)from)[i];
	return to;
}

struct record { char address[6], name[300]; };

long forward(struct record *to, long unused, struct record *from)
{
	memcpy(from->name, from->address, sizeof from->address);
	*to = *from;
	return 0;
}

/* Zero extensions that the peephole removes, and the four kinds that stay. */
#define BARRIER() __asm__ volatile("" ::: "memory")
unsigned next(void);
void take(unsigned long);

/* Removed: every way to the value ends in a 32-bit load or a 32-bit operation. */
unsigned long through_phi(const unsigned *a, const unsigned *b, int which)
{
	unsigned v;
	if (which) {
		v = *a;
		BARRIER();
	} else {
		v = *b >> 3;
	}
	return v;
}

unsigned long from_argument(unsigned v) { return v; }

unsigned long from_call(void) { return next(); }

unsigned long from_truncation(unsigned long wide, const volatile unsigned *p)
{
	unsigned v = wide;
	if (*p)
		v = *p;
	return v;
}

/* Every source is a load, but the search gives up when it meets a phi again. */
void around_loop(const volatile unsigned *p)
{
	unsigned v = *p;
	do {
		take(v);
		if (*p & 1)
			v = *p;
	} while (*p);
}

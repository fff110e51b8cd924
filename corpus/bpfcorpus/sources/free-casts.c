/* What isTruncateFree and isZExtFree change, from release 11. */
void take32(unsigned);
void take64(unsigned long);

/* A 64-bit `and` on release 10, a 32-bit one from 11. */
unsigned low_and(unsigned long a, unsigned long b) { return a & b; }

/* With a second use, the load takes in its extension only if truncating it again is free. */
void two_uses(const unsigned *p, unsigned *narrow, unsigned long *wide)
{
	unsigned v = *p;
	*narrow = v;
	*wide = v;
}

/* Both widths are passed on, so the extension stays an instruction until the peephole. */
void both_passed(const unsigned *p)
{
	unsigned v = *p;
	take32(v);
	take64(v);
}

unsigned long one_use(const unsigned short *p) { return *p; }

/* A shift pair, until v4 has a sign-extending load. */
long signed_byte(const signed char *p) { return *p; }

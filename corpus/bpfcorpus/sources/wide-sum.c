/* The optimiser makes a product of the loop, and 128-bit products are library calls. */
void add_often(__int128 *total, long step, unsigned times)
{
	__int128 sum = *total;

	while (times--)
		sum += step;
	*total = sum;
}

/* Without alu32, the backend widens this one itself. */
int overflows(unsigned count, unsigned size)
{
	unsigned bytes;

	return __builtin_mul_overflow(count, size, &bytes);
}

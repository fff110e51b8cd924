/* The compare takes 64 bits, and the caller may have left anything in the upper half of `word`. */
long is_below(unsigned *limit, unsigned word)
{
	return word < *limit;
}

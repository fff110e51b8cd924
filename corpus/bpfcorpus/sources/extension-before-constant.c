/* Folding the load cuts off the store before it, and selection meets what is left of its value. */
__attribute__((weak)) const struct { long low, high; } limits = { 1, 2 };

long widen(unsigned word)
{
	long half = (short)word;
	long low = limits.low;

	return 0;
}

/* The barrier writes nothing, so the upper half of the argument is still in the register. */
unsigned long low_word(void *unused, unsigned long pair)
{
	unsigned word = pair;

	asm volatile("" : "+w"(word));
	return word;
}

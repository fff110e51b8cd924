/* The two extensions share a left shift, and the peephole erases it with the first. */
long sum_of_extensions(int *p)
{
	int scaled = *p * 12;

	return (long)scaled ^ (long)(unsigned)scaled * 3;
}

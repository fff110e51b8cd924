/* A negative length stays negative, so as an unsigned number it lets the loop run to its end. */
long scan(volatile char *text, int length)
{
	unsigned limit = length < 20 ? length : 20;
	long sum = 0;

#pragma nounroll
	for (int i = 0; i < 30; i++)
		if ((unsigned char)text[i] < limit)
			sum++;
	return sum;
}

/* Here the loop is entered only with a positive limit, and the two orders agree. */
long guarded_scan(volatile char *text, int length)
{
	int limit = length < 20 ? length : 20;
	long sum = 0;

	if (limit <= 0)
		return 0;
#pragma nounroll
	for (int i = 0; i < 30; i++)
		if ((unsigned char)text[i] < (unsigned)limit)
			sum++;
	return sum;
}

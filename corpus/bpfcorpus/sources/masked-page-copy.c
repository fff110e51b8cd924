/* Only the masks say how the two frames are aligned. The copy is shorter than one step. */
long copy_frame(char *to, long unused, char *from)
{
	unsigned long mask = ~2047ul;

	__builtin_memcpy((void *)((unsigned long)to & mask), (void *)((unsigned long)from & mask), 1200);
	return 0;
}

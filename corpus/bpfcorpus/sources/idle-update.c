/* The optimiser makes an atomic load of it, which the backend has no instruction for. */
long snapshot(long *flags)
{
	return __atomic_fetch_or(flags, 0, __ATOMIC_RELAXED);
}

/* The optimiser makes an atomic store of it, which the backend has no instruction for. */
void publish(long *slot, long value)
{
	__atomic_exchange_n(slot, value, __ATOMIC_RELAXED);
}

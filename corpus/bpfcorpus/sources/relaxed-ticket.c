/* Only the ticket's old value is used, so only there does the missing fetch matter. */
long take_ticket(unsigned long *next, long step)
{
	return __atomic_fetch_add(next, step, __ATOMIC_RELAXED);
}

long count_visit(unsigned long *visits, long step)
{
	__atomic_fetch_add(visits, step, __ATOMIC_RELAXED);
	return 0;
}

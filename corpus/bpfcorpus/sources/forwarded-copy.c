/* The second copy takes its bytes from the registers that the first one loaded. */
struct pair { unsigned long saved[24], current[25]; };

void f(struct pair *pair)
{
	__builtin_memcpy(pair->saved, pair->current, sizeof(pair->saved));
	__builtin_memcpy(pair->current + 1, pair->saved, sizeof(pair->saved));
}

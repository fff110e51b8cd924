/* No CPU has atomics below 32 bits, and every release crashes on one. */
void count(short *p) { __sync_fetch_and_add(p, 1); }

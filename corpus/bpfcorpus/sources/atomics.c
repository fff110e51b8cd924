/* Every release has an atomic add whose result is unused. The rest need release 12 and ALU32. */
void count(int *p) { __sync_fetch_and_add(p, 1); }
int ticket(int *p) { return __sync_fetch_and_add(p, 1); }
int claim(int *p) { return __sync_val_compare_and_swap(p, 0, 1); }

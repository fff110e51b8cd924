/* Only v4 divides signed numbers. Elsewhere it is a crash up to release 17, then an error. */
long by_variable(long a, long b) { return a / b; }
/* From release 20 this becomes a multiplication. */
int by_seven(int a) { return a % 7; }
/* Shifts, except on releases 13 to 19, which call every division cheap. */
long by_eight(long a) { return a / 8; }

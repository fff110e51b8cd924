/* Each needs a routine that BPF doesn't have. Release 23 reports only the floating-point one. */
void scale(double *p, const double *by) { *p *= *by; }
void widen(__int128 *p, const __int128 *by) { *p *= *by; }
void fill(char *p, unsigned long n) { __builtin_memset(p, 1, n); }

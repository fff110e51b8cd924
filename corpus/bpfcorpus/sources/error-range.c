/* The top 4,095 values of 32 bits are error codes. */
long is_error(void *unused, unsigned long value) { return (unsigned)value >= -4095u; }
long is_small(void *unused, unsigned long value) { return (unsigned)value < 4095u; }

/* Only a register plus a signed 16-bit offset fits in a load or a store. */
unsigned char table[256] = {0};
void work(void);

unsigned char last_that_folds(const unsigned char *p) { return p[32767]; }
unsigned char first_that_does_not(const unsigned char *p) { return p[32768]; }
unsigned char lowest_that_folds(const unsigned char *p) { return p[-32768]; }
unsigned char two_registers(const unsigned char *p, long i) { return p[i]; }
unsigned long scaled(const unsigned long *p, long i) { return p[i]; }
unsigned char from_global(void) { return table[9]; }

/* One function for each mechanism of scheduling and emitting that a copy doesn't reach. */
void use(void *);
long next(long);
long two(long, long);
int narrow(int);
static long (*const helper)(void *, int) = (void *)5;
static int (*const processor)(void) __attribute__((bpf_fastcall)) = (void *)8;
unsigned long load_byte(void *, unsigned long) asm("llvm.bpf.load.byte");
extern long table[16];
extern volatile int flag;
extern int not_volatile;

long calls_among_loads(long *p, long k) {
  long a = p[0] * k + table[1], b = (p[1] ^ table[2]) - (p[2] & k);
  long c = next(a) + (p[3] | k);
  return helper(p, narrow(b)) + (c ^ a) * (table[3] + flag) + next(k * 3 + 1);
}

long argument_above_a_call(long a, long b, long *p) {
  long argument = p[2] + b, kept = p[1];
  long result = next(p[0] ^ a);
  return two(argument, result) + kept;
}

long one_block_loop(long step, long limit) {
  long i = 0, y = 1, z = 2;
  do {
    y = z & i;
    z |= limit;
    i += step;
  } while ((y & z) < limit);
  return i + y + z;
}

int choices(int key, long k) {
  char buffer[12];
  use(buffer);
  switch (key) {
  case 1: return 4;
  case 7: use(buffer + 4); break;
  case 19: return k;
  }
  return key > 100 ? buffer[2] : -1;
}

long atomics(long *p, long k) {
  __sync_fetch_and_add(p + 1, k);
  return __sync_val_compare_and_swap(p, 1, k) + (table[0] ^ k);
}

long packet(void *skb, long at) { return load_byte(skb, at) + load_byte(skb, 12) * table[0]; }

long fast_call(long k) { return next(k + processor()) + not_volatile; }

long undefined(int key, long k) {
  long value;
  if (key)
    value = next(k);
  use(0);
  return helper((void *)value, key);
}

long assembly(long a, long b) {
  long c, d;
  asm volatile("%0 = %2\n\t%1 = %3" : "=&r"(c), "=r"(d) : "r"(a), "i"(4) : "r3", "memory");
  asm volatile("" : "+r"(b));
  return c + d * b;
}

long sign_extension(long k) { return (int)(k * table[2]); }

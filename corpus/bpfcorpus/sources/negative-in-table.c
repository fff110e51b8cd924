/* A weak constant is left for the backend to read, which at v4 does so with a signed load. */
struct step { int count; short delta; };

__attribute__((weak)) const struct step backwards = { 4, -3 };

long delta(void) { return backwards.delta; }

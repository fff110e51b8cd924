/* The loader sets both before the program runs, so neither may be read at compile time. */
struct window { unsigned low, high; };

struct window ports = { 1024, 4096 };
const volatile struct window sizes = { 64, 1500 };

long highest_port(void) { return ports.high; }
long largest_size(void) { return sizes.high; }

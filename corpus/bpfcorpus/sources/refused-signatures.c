/* Refused up to release 22. Release 23 passes arguments on the stack and returns aggregates. */
struct record { long field[4]; };
long wants_six(long, long, long, long, long, long);
void wants_record(struct record);

long five(long a, long b, long c, long d, long e) { return a + e; }
long six(long a, long b, long c, long d, long e, long f) { return a + f; }
long calls_with_six(long a) { return wants_six(a, 2, 3, 4, 5, 6); }
struct record returns_record(const struct record *p) { return *p; }

/* Every release refuses these two. */
void passes_record(const struct record *p) { wants_record(*p); }
long variadic(long a, ...) { return a; }

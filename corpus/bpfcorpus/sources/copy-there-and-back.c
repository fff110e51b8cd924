/* The copy back reuses the halfwords that the first copy loaded. */
struct row { unsigned short e[8]; };
struct tag { unsigned short e[1]; };
struct record { struct row row; struct tag tag; };

void f(struct record *x, struct record *z)
{
	__builtin_memcpy(&x->row, &z->row, sizeof(x->row));
	x->tag = z->tag;
	z->row = x->row;
}

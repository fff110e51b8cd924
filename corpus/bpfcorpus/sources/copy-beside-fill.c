/* A small assignment next to a fill: all eight bytes are loaded before any is stored. */
struct mark { unsigned char e[3]; };
struct name { unsigned char e[8]; };
struct entry { struct mark mark; struct name name; };

void f(struct name *from, struct entry *to)
{
	to->name = *from;
	__builtin_memset(&to->mark, 0xab, sizeof(to->mark));
}

/* The last word of the template is followed by a field that must be left alone. */
struct header { unsigned magic, version, length; };
struct packet { struct header header; unsigned checksum; };

static const struct header template = { 0xb9f5, 2, 16 };

long stamp(struct packet *packet)
{
	packet->header = template;
	return 0;
}

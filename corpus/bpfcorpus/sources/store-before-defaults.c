/* The sequence number is stored just before the defaults are copied in beside it. */
struct limits { unsigned rate, burst, depth, flags; };
struct session { unsigned long sequence, owner; struct limits limits; };

static const struct limits defaults = { 100, 20, 8, 3 };

long open_session(struct session *session, unsigned long sequence)
{
	session->sequence = sequence;
	session->limits = defaults;
	return 0;
}

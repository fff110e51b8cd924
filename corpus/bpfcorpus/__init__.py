"""The cases, and what each is known to do on each release."""

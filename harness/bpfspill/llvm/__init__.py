"""Real compilers: finding them, their command lines, running them, and reading what they write."""

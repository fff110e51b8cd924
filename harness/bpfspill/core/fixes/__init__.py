"""The cures, as applied to real compiles."""

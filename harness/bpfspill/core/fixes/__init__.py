"""The fixes, as applied to real compiles."""

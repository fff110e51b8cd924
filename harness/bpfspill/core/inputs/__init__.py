"""What there is to compile: cases, files, compile databases and generated programs."""

"""Real compiler output, parsed into typed records."""

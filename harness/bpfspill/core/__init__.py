"""What the commands share. Each question about a compile has its one answer here."""

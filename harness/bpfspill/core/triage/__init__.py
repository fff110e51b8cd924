"""What a fault is, how severe, whether it is the same as another, and its smallest form."""

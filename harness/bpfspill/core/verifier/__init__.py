"""What the kernel's verifier would say of an object, as far as the object shows it."""

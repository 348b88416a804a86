"""Records, imports and lists labels."""

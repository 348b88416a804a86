"""Claims, decisions and dispute listings."""

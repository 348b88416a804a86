"""One module per dashboard section."""

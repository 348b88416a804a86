"""Creates and stores releases."""

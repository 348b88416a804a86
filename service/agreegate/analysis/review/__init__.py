"""The dispute queue and label suggestions."""

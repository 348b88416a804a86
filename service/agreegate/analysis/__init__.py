"""Pure functions from a projection to results."""

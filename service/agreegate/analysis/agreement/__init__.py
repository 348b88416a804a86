"""Agreement estimates and their breakdowns."""

"""Questions, scales and the in-memory projection of a project's log."""

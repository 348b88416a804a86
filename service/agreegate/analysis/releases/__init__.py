"""Final labels, evidence bundles and their verification."""

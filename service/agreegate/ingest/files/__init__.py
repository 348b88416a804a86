"""Reads tables from uploaded files and detects their layout."""

"""Errors, limits, validation and array primitives. Imports no other package of the service."""

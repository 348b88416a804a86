"""Argilla's exports and webhooks."""

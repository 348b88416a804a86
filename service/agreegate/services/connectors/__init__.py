"""Stores labeling tools' events, settings and held labels."""

"""Converts files, webhooks and label batches into changes, without storing them."""

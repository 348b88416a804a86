"""The dashboard: pages that call the same functions as the API."""

"""The HTTP server: the API and the dashboard. No other package imports Flask."""

"""The use cases that the API and the dashboard share. They own the database queries."""

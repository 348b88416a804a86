"""Label Studio's exports, webhooks and API."""

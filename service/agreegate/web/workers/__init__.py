"""The worker processes, and the forwarding of requests to them from the front process."""

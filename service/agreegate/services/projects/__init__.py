"""Projects, guidelines and annotators."""

"""Request schemas, one module per resource."""

"""Alert targets, rules and delivery."""

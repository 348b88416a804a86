"""Policies, checks and safeguards."""

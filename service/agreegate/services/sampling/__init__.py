"""Sampling plans and sample sizes."""

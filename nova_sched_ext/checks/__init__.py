"""Findings about a cloud or its configuration."""

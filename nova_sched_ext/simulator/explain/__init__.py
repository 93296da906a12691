"""Watches one request, and says what stopped each host."""

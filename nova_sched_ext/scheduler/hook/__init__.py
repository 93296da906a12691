"""The only code that wraps nova."""

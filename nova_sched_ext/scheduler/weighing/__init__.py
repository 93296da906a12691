"""What the weighers rank hosts by."""

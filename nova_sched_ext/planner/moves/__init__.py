"""What the goals share: legal moves, and the search for few of them."""

"""Whether the guests of a lost host or rack would find room elsewhere."""

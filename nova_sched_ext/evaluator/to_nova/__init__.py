"""A cloud's guests, hosts and options as nova's own objects."""

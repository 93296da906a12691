"""What rules may ask of a cloud, and how a live scheduler finds it out."""

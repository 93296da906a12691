"""What follows from a cloud's records. The checks and the planner share it."""

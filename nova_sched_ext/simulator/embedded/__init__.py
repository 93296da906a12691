"""Nova's databases, its scheduler and Placement, in this process."""

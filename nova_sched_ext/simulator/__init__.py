"""Nova's real scheduler and real Placement, embedded on SQLite."""

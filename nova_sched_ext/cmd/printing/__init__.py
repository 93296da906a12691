"""How the commands show their results, their progress and their errors."""

"""A rule gathers the facts about a host, and has ``policy`` judge them."""

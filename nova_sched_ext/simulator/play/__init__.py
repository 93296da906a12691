"""Plays a cloud file's requests, as nova's conductor and computes would."""

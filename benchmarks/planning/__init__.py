"""What the commands that audit, count and plan cost, on lifelike clouds."""

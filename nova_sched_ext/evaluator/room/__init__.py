"""How many more guests of one kind the hosts take."""

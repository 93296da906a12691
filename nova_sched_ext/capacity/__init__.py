"""Whether more guests fit, and how many hosts to buy if they do not."""

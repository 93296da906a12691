"""One module for each question that an operator may ask."""

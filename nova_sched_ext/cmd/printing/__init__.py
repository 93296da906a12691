"""Tables, bars and progress."""

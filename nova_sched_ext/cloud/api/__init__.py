"""A running cloud through its APIs alone, with clouds.yaml and no nova."""

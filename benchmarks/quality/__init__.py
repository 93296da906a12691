"""Where guests end up, with the plugin and on stock nova."""

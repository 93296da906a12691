"""Code that runs inside the cloud's own processes."""

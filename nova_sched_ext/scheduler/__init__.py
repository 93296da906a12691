"""What joins the rules to a running nova-scheduler."""

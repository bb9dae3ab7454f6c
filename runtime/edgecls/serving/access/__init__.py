"""Who may call the service, and for how long."""

"""What workers do for the gateway: the calls that requests wait for, and recurring duties."""

"""What the operator tells us: settings, and the servers to host."""

"""What executes the graphs."""

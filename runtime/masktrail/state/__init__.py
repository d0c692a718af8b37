"""A tracker's state in a file."""

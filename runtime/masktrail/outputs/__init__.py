"""Files that results are saved to."""

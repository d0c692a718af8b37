"""Sources that do not wait: cameras, network streams and replayed files."""

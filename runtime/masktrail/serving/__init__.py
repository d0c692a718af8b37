"""What a run offers to the network: a live view, health, metrics and events."""

"""Speed and memory on the user's own device."""

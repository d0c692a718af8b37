"""Paper 2's detector, small, and its training on a camera or on a user's labels."""

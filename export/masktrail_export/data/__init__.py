"""Training data: labelling it, and cutting clips from it."""

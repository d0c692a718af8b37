"""Selector Net, which chooses between two masks of one object."""

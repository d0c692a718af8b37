"""Tracking against the clock, for one camera or many."""

"""Masks: crops, propagation, memory and selection."""

"""The crop STM and its heads."""

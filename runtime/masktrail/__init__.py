"""Lasting ids and pixel masks for every object in a video."""

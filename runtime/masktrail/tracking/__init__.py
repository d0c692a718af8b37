"""Identities: motion, association and the life of a track."""

"""Model folders: graphs without weights, weights, and the cache that joins them."""

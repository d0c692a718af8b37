"""SAM 2.1 as a propagator."""

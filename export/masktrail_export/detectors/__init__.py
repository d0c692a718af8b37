"""Other libraries' detectors, exported to model folders."""

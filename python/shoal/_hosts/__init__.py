"""The parts of `shoal.hosts`."""

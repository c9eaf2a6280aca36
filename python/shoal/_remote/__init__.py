"""The parts of shoal.remote."""

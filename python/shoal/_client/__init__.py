"""Sessions, servers and clusters."""

"""All that implements shoal.v1, in layers that never import it."""

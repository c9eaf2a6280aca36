"""Files, checkpoints, graph import and export, and summaries."""

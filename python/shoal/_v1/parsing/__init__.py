"""CSV text, Examples and record files."""

"""Where a job can run: each backend's settings, and the driver that acts on them."""

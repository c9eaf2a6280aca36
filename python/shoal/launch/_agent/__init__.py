"""What the launcher runs on a host.

The source of these modules is sent with each request, to a host that may not have Shoal. So they
import only the standard library and, with `from ... import`, those before them in MODULES.
"""

MODULES = ("files", "archive", "results", "keeper", "install", "requests")

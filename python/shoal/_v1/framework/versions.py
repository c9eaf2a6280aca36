"""What `tf.__version__` and its kin say."""

from shoal import _core

# The release whose behaviour this follows, for programs that check it.
VERSION = "1.14.0"
GIT_VERSION = f"shoal-{_core.VERSION}"

import pytest

from shoal import remote


@pytest.fixture
def client():
    """A client of a private server."""
    with remote.Client(timeout=60) as opened:
        yield opened

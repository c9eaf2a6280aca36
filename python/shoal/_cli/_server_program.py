"""Where the native server is."""

import os

import shoal

SERVER_PROGRAM = os.path.join(os.path.dirname(shoal.__file__), "shoal-server")

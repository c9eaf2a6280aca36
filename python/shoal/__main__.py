"""`python -m shoal` is the `shoal` command."""

import sys

from shoal._cli import main

sys.exit(main())

"""Lets the tests import the driver and its bindings."""

import sys
from pathlib import Path

sys.path += [str(Path(__file__).parent.parent / folder) for folder in ("src", "bindings")]

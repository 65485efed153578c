"""Taking games, and the script's code that they need, from one process to another."""

import sys

from .culprit import dumps_to_send, find_culprit, is_picklable
from .dump import dumps
from .load import loads
from .moved import MovedModules

sys.meta_path.append(MovedModules())

__all__ = ["dumps", "dumps_to_send", "find_culprit", "is_picklable", "loads"]

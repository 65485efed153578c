"""These games are installed only by `make test-games`."""

import os

collect_ignore_glob = [] if os.environ.get("MARLVEC_GAMES") else ["test_*.py"]

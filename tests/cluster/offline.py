"""Ray contacts outside addresses, so the tests start it only where there is no way out."""

import os
import sys

import psutil

REASON = "Ray is started only inside a network namespace: run `make test-ray`"


def is_offline():
    if sys.platform != "linux" or os.environ.get("MARLVEC_OFFLINE") != "1":
        return False
    return [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]

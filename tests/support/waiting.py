"""Waiting for what happens in the background."""

import contextlib
import time

import psutil


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.01)


def wait_for_ray(condition):
    wait_until(condition, 90)


def running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def all_ended(pids):
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            if running(psutil.Process(pid)):
                return False
    return True

"""Ways for a game to go wrong. Workers import this module, so it leaves pytest out."""

import ctypes
import faulthandler
import os
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
from games import Game
from gymnasium.spaces import Box

WINDOWS = sys.platform == "win32"
SLEEPER = [sys.executable, "-S", "-c", "import time; time.sleep(600)"]


class Faulty(Game):
    """Runs `fault()` once: in its constructor, reset, step, `poke`, close or, later, a thread."""

    def __init__(self, moment, fault):
        super().__init__(length=100)
        self.moment, self.fault = moment, fault
        self.strike("construction")

    def strike(self, moment):
        if moment == self.moment:
            self.moment = None
            self.fault()

    def reset(self, seed=None, options=None):
        self.strike("reset")
        return super().reset(seed, options)

    def step(self, actions):
        self.strike("step")
        return super().step(actions)

    def poke(self):
        self.strike("call")

    def strike_when(self, path):
        def wait():
            while not os.path.exists(path):
                time.sleep(0.01)
            self.strike("idle")

        threading.Thread(target=wait, daemon=True).start()

    def close(self):
        self.strike("close")


class Informing(Game):
    """Each info is `make(game)`."""

    def __init__(self, make):
        super().__init__(length=10**9)
        self.make = make

    def info(self, agent):
        return self.make(self)


class Parent(Game):
    """Starts a simulator of its own, and never stops it."""

    def __init__(self, hook=None, detached=False):
        super().__init__(hook=hook)
        self.simulator = subprocess.Popen(SLEEPER, start_new_session=detached, close_fds=False).pid


class Heavy(Game):
    """Each observation takes this many bytes, all equal to the step's number."""

    def __init__(self, size):
        super().__init__()
        self.size = size
        self._observation_space = Box(0, 255, (size,), np.uint8)

    def observe(self, agent, action=0):
        return np.full(self.size, self.t, np.uint8)


class Awkward(Exception):
    """Neither pickles (the lock) nor unpickles (the arguments)."""

    def __init__(self, port, reason):
        super().__init__(f"port {port}: {reason}")
        self.port = port
        self.guard = threading.Lock()


def raise_plain():
    raise ValueError("the pieces fell over")


def raise_awkward():
    raise Awkward(8080, "the pieces fell over")


def no_core_file():
    if not WINDOWS:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def segfault():
    no_core_file()
    if WINDOWS:  # where ctypes turns a bad read into an exception
        faulthandler._raise_exception(faulthandler._EXCEPTION_ACCESS_VIOLATION)
    ctypes.string_at(0)


def abort():
    no_core_file()
    os.abort()


def killed():
    psutil.Process().kill()


def hard_exit():
    os._exit(7)


def soft_exit():
    threading.Thread(target=time.sleep, args=(600,)).start()  # would hold up the interpreter's exit
    sys.exit(9)


def sleep():
    time.sleep(600)  # the stuck line


def hold_the_gil():
    wait = ctypes.PyDLL("kernel32").Sleep if WINDOWS else ctypes.PyDLL(None).sleep
    while True:
        wait(600_000)  # the stuck line


def load_two_openmp_runtimes(paths):
    no_core_file()
    for path in paths:
        ctypes.CDLL(path).omp_get_max_threads()

"""The process in which one contender lives. It does what ``rotation.Seat`` tells it to."""

import contextlib
import importlib
import os
import sys
from multiprocessing.connection import Connection


def serve(pipe):
    for name in pipe.recv():
        importlib.import_module(name)
    pipe.send("imported")
    with pipe.recv()() as turn:
        pipe.send("built")
        while (seconds := pipe.recv()) is not None:
            pipe.send(turn(seconds))


if __name__ == "__main__":
    # A group of its own, so that the kernel hangs up on it if the harness dies while it is paused.
    os.setpgid(0, 0)
    with contextlib.suppress(EOFError):
        serve(Connection(int(sys.argv[1])))

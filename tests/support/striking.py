"""Ctrl-C at a chosen line."""

import sys


def interrupt_at(count, module, work):
    """Runs `work()`, and interrupts it at the count-th line that `module` runs, if there is one."""

    def tracer(frame, event, _):
        nonlocal count
        if event == "line" and frame.f_code.co_filename == module.__file__:
            count -= 1
            if not count:
                raise KeyboardInterrupt
        return tracer

    sys.settrace(tracer)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False

import time


def eventually(condition, seconds=30):
    """Whether `condition` comes true, for what another thread or process is about to do."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True

"""Waits for a real server to get somewhere."""

import time


def eventually(check, seconds=90):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {check}"
        time.sleep(0.2)
    return result

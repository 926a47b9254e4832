import time


def wait_for(condition, what, seconds=60):
    """Poll for something that another process does, and return it."""
    began = asked = time.monotonic()
    while not (result := condition()):
        waited, took = time.monotonic() - began, time.monotonic() - asked
        assert waited < seconds, f"waited {seconds} s for {what}"
        # Asking takes the processor from the work, so a dear question or a long wait asks less often.
        time.sleep(max(0.02, min(3 * took, 0.25), min(waited / 10, 0.5)))
        asked = time.monotonic()
    return result

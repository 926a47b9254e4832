import time


def wait_for(condition, what, seconds=60):
    """Poll for something that another process does, and return it."""
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"waited {seconds} s for {what}"
        # Asking costs the server time too, so a long wait asks less often.
        time.sleep(min(max(0.02, waited / 10), 0.25))
    return result

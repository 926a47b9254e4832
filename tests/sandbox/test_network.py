import pytest

from tests.support.internet import run_inside


@pytest.mark.slow
def test_the_networks_promises_hold_in_a_made_up_internet(tmp_path):
    done = run_inside(tmp_path, "-q", "tests/sandbox/network_promises.py")
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr
    assert "skipped" not in done.stdout

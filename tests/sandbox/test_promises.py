"""Runs the sandbox's promises, each with its twin, as an ordinary user."""

import pytest

from tests.support.internet import run_inside
from tests.support.ordinary_user import run_pytest

pytestmark = [pytest.mark.slow, pytest.mark.early]


def assert_all_passed(done):
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr
    assert "skipped" not in done.stdout


def test_the_promises_about_files_and_processes_hold(tmp_path):
    assert_all_passed(run_pytest(tmp_path, "tests/sandbox/promises.py"))


def test_the_networks_promises_hold_in_a_made_up_internet(tmp_path):
    assert_all_passed(run_inside(tmp_path, "tests/sandbox/network_promises.py"))

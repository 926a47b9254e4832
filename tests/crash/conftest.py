import pytest

pytest.register_assert_rewrite("tests.crash.git_loads", "tests.crash.loads", "tests.crash.recording_loads")

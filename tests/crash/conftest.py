import pytest

pytest.register_assert_rewrite(*(f"tests.crash.{kind}loads" for kind in ("", "forge_", "git_", "recording_")))

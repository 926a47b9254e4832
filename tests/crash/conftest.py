import pytest

pytest.register_assert_rewrite(
    *(f"tests.crash.{kind}loads" for kind in ("", "attempt_", "forge_", "git_", "recording_"))
)

"""Real agents on the scripted model. tests/benchmarks/reviewer.py has them the other way round."""

from tests.support.agent_review import comment_is_fixed_tested_and_approved


def test_a_reviewers_comment_is_fixed_tested_and_approved_with_nobody_there(server, desktop, phone, monkeypatch):
    comment_is_fixed_tested_and_approved(server, desktop, phone, monkeypatch, author="opencode", reviewer="codex")

import json

import pytest
from django.utils import translation
from django.utils.translation import gettext
from hypothesis import given
from hypothesis import strategies as st

from kandev.core import stored_text
from kandev.core.stored_text import from_columns, joined, sentence, to_columns, translated
from kandev.core.text import storable
from kandev_git.commands import GitFailed
from kandev_git.sentences import GIT_SAID
from kandev_runner.failures import Failure
from kandev_runner.pipe import AgentError
from kandev_runner.sentences import APPROVED, CORRECT_SETUP, MODEL_FAILED, NO_CHECKPOINT
from kandev_worktrees.sentences import SETUP_FAILED

ADVICE = "Correct it in the workspace's settings, then resume the queue."


def stored(text):
    return from_columns(*json.loads(json.dumps(to_columns(text))))


def read(text, language):
    with translation.override(language):
        return translated(text)


@pytest.mark.parametrize("language", ["pt", "zh-hans", "zh-hk", "zh-hant"])
def test_our_sentences_are_translated_with_their_values_and_output_is_not(language):
    row = stored(joined(" ", SETUP_FAILED % 3, CORRECT_SETUP) + f"\n\n{ADVICE}")
    assert row == f"The set-up command failed with exit code 3. {ADVICE}\n\n{ADVICE}"
    with translation.override(language):
        own = f"{gettext('The set-up command failed with exit code %d.') % 3} {gettext(ADVICE)}"
    assert "set-up" not in own
    assert read(row, language) == f"{own}\n\n{ADVICE}"


def test_a_quoted_error_is_translated_too_whatever_language_it_was_raised_in():
    with translation.override("zh-hans"):
        row = stored(NO_CHECKPOINT % GitFailed(GIT_SAID % "fatal"))
    assert row == read(row, "en") == "No checkpoint was saved. Git said: fatal"
    with translation.override("pt"):
        assert translated(row) == gettext("No checkpoint was saved. %s") % (gettext("Git said: %s") % "fatal")
    assert "Git said" not in read(row, "pt")


def test_an_agents_error_keeps_its_sentences_and_loses_its_colours():
    row = stored(str(AgentError(Failure(str(MODEL_FAILED)).words + "\n\x1b[31mred")))
    assert row == "The agent's model failed.\nred"
    assert read(row, "pt") == read(stored(MODEL_FAILED), "pt") + "\nred" != row


@given(st.text(st.characters()) | st.sampled_from(["%s", "%(a)d 100%", "\0\ud800"]))
def test_any_value_comes_through_as_it_is(value):
    with translation.override("pt"):
        assert translated(stored(APPROVED % value)) == gettext("Approved automatically: %s") % storable(value)
    assert to_columns(value) == (storable(value), None)


def test_a_row_follows_a_rewording_and_outlives_its_sentence(monkeypatch):
    row = stored(APPROVED % "ls")
    monkeypatch.setitem(stored_text._english, "runner.approved", "Git said: %s")
    assert read(row, "pt") == read(stored(GIT_SAID % "ls"), "pt")
    monkeypatch.delitem(stored_text._english, "runner.approved")
    assert read(row, "pt") == "Approved automatically: ls"


def test_two_sentences_cannot_share_a_code():
    with pytest.raises(ValueError, match=r"runner\.approved"):
        sentence("runner.approved", "Something else")

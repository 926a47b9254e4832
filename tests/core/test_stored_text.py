import pytest
from django.utils import translation
from hypothesis import given
from hypothesis import strategies as st

from kandev.core.stored_text import translated

SET_UP = "The set-up command failed with exit code %d."
ADVICE = "Correct it in the workspace's settings, then resume the queue."
APPROVED = "Approved automatically: %s"


@pytest.mark.parametrize("language", ["pt", "zh-hans", "zh-hk", "zh-hant"])
def test_our_sentences_are_translated_with_their_values_and_output_is_not(language):
    output = "\n\nNo such file\nThe set-up command is missing"
    with translation.override(language):
        own = f"{translation.gettext(SET_UP) % 3} {translation.gettext(ADVICE)}"
        assert translated(f"{SET_UP % 3} {ADVICE}{output}") == own + output
    assert "set-up" not in own


@given(st.text().filter(lambda text: "\n" not in text))
def test_any_value_comes_through_as_it_is(value):
    with translation.override("pt"):
        assert translated(APPROVED % value) == translation.gettext(APPROVED) % value
        assert translated(f"> {value}") == f"> {value}"

"""The rule that splits text into terms, and finds a match again for its excerpt."""

import re
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from kandev_search.terms import MOST_BYTES, Query, terms_of

TEXT = st.text(st.characters(codec="utf-8") | st.sampled_from(" _./-\"'*:aZé中ßİ\u0301"), max_size=40)


@given(TEXT, TEXT, TEXT)
def test_a_text_has_the_terms_of_any_piece_between_spaces_and_none_is_syntax(before, piece, after):
    terms = terms_of(f"{before} {piece} {after}").split(" ")
    assert set(Query.parse(piece).terms) <= set(terms)
    assert not any(re.search(r"[\x00-/:-@\[-`{-\x7f]", term) for term in terms)


@given(TEXT, TEXT)
def test_a_match_is_found_again_and_spans_do_not_run_backwards(before, piece):
    query, text = Query.parse(piece), unicodedata.normalize("NFC", f"{before} {piece}")
    if query.terms:
        spans = query.spans(text, 100)
        assert spans
        assert all(0 <= start < end <= len(text) for start, end in spans)


def test_the_terms_of_a_huge_text_fit_postgresql():
    assert MOST_BYTES - 20 < len(terms_of(" ".join(map(str, range(200_000))))) <= MOST_BYTES

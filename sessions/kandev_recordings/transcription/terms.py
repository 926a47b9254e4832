"""The names and terms that Whisper is told to expect."""

import re

from kandev_recordings.limits import MAX_TERMS_CHARS
from kandev_recordings.models import Recording
from kandev_sessions.models import Session
from kandev_sessions.titles import checked, one_line


def clean_terms(text: str) -> str:
    # Whisper would read <|…|> as one of its own commands.
    terms = map(one_line, re.split(r"[,;、\r\n\N{FULLWIDTH COMMA}]|<\||\|>", text))
    return checked("terms", ", ".join(dict.fromkeys(filter(None, terms))), MAX_TERMS_CHARS)


def set_terms(held: Session, text: str) -> None:
    Recording.objects.filter(session=held).update(terms=clean_terms(text))

"""Text on its way to a forge, which acts on what it reads. No database here.

A zero-width space goes inside whatever it would act on, in code too, since no two forges agree on what is code.
"""

import re

BREAK = "\u200b"
FLAGS = re.IGNORECASE | re.MULTILINE | re.ASCII
# Each pattern ends where the space goes. An e-mail address is no mention.
MENTION = r"(?<![a-z0-9])@(?=[^\s\u200b])"
# An issue's number or address, or a key of another tracker.
REFERENCE = r"\S{0,300}(?:[#!/]\u200b?|(?-i:[A-Z]|gh)-\u200b?)\d"
CLOSING_WORD = (
    rf"(?<![a-z])(?=(?:clos|fix|resolv|implement|reopen)[a-z]{{0,3}}\W{{1,9}}(?:issues?\W{{1,9}})?{REFERENCE})."
)
# A forge may be set to close an issue by other words.
NUMBER = r"(?:[#!]|\bGH-)(?=\d)"
# An entity or a tag could spell any of the above, and a picture calls its server.
MARKUP = r"&(?=#|\w{1,40};)|<(?=[a-z!/?])|!(?=\[)"
COMMAND = r"^[ \t]*(?=/)"
IN_PLAIN_TEXT = re.compile(f"{MENTION}|{CLOSING_WORD}", FLAGS)
IN_MARKDOWN = re.compile(f"{MENTION}|{CLOSING_WORD}|{NUMBER}|{MARKUP}|{COMMAND}", FLAGS)


def inert(text: str) -> str:
    """Return a title or a commit message that reads the same, but mentions nobody and closes nothing."""
    return IN_PLAIN_TEXT.sub(rf"\g<0>{BREAK}", text)


def quoted(text: str) -> str:
    """Quote Markdown so that the forge acts on none of it. The quotation also ends a code block that is left open."""
    lines = IN_MARKDOWN.sub(rf"\g<0>{BREAK}", "\n".join(text.strip().splitlines())).split("\n")
    return "\n".join(f"> {line}".rstrip() for line in lines)

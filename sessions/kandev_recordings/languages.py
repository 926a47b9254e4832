"""The languages that Whisper knows. faster-whisper has this list too, but takes a second to import."""

from django.utils.translation import gettext as _

from kandev.core.errors import Invalid

_CODES = """
af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he hi hr ht hu hy id is it
ja jw ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl nn no oc pa pl ps pt ro ru sa sd si sk sl sn
so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi yi yo yue zh
"""
LANGUAGES = _CODES.split()


def clean_language(text: str) -> str:
    """Return Whisper's code for a language tag such as pt-BR. Blank stays blank, for detection."""
    code = text.strip().lower().replace("_", "-").partition("-")[0]
    if code and code not in LANGUAGES:
        raise Invalid("language: " + _("Give a code that Whisper knows, such as en or de, or leave it out."))
    return code

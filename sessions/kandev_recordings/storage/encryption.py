"""One stored object: a version byte, its own key wrapped by the install's, then fixed AES-GCM frames.

A frame's nonce is its number, and `place` says where the object belongs and how long it is. So a frame that was
moved, cut or taken from elsewhere fails to open.
"""

import hashlib
import hmac
import math

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap, aes_key_wrap
from django.conf import settings
from django.utils.translation import gettext_lazy as _

from kandev.core.errors import Conflict

VERSION = b"\x01"
HEADER_BYTES = len(VERSION) + 40
FRAME_BYTES = 64 * 2**10
TAG_BYTES = 16


class Damaged(Conflict):
    code = "AUDIO_DAMAGED"
    message = _("The stored audio is missing or damaged, or KANDEV_AUDIO_KEY has changed.")


def sealed_size(size: int) -> int:
    return HEADER_BYTES + size + TAG_BYTES * math.ceil(size / FRAME_BYTES)


def seal(plain: bytes, place: bytes) -> bytes:
    key = AESGCM.generate_key(256)
    cipher, starts = AESGCM(key), range(0, len(plain), FRAME_BYTES)
    frames = (cipher.encrypt(n.to_bytes(12), plain[at : at + FRAME_BYTES], place) for n, at in enumerate(starts))
    return b"".join([VERSION, aes_key_wrap(_install_key(), key), *frames])


def open_frame(sealed: bytes, number: int, place: bytes) -> bytes:
    start = HEADER_BYTES + number * (FRAME_BYTES + TAG_BYTES)
    try:
        cipher = AESGCM(aes_key_unwrap(_install_key(), sealed[len(VERSION) : HEADER_BYTES]))
        return cipher.decrypt(number.to_bytes(12), sealed[start : start + FRAME_BYTES + TAG_BYTES], place)
    except (InvalidUnwrap, InvalidTag):
        raise Damaged from None


def _install_key() -> bytes:
    return hmac.digest(settings.AUDIO_KEY.encode(), b"kandev.audio", hashlib.sha256)

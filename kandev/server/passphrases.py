"""Encrypts a stream under a passphrase: scrypt for the key, then AES-GCM frames.

A frame's nonce is its number and whether it is the last, so one that was moved, dropped or cut fails to open.
"""

import getpass
import hashlib
import io
import itertools
import sys
import unicodedata
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.core.management import CommandError

if TYPE_CHECKING:
    from django.core.management.base import CommandParser

SALT_BYTES, TAG_BYTES, FRAME_BYTES = 16, 16, 2**20
SCRYPT = {"n": 2**17, "r": 8, "p": 1, "maxmem": 2**28}
SHORTEST = 8


class Encrypting(io.RawIOBase):
    def __init__(self, target: IO[bytes], passphrase: str, salt: bytes) -> None:
        self.target, self.cipher = target, _cipher(passphrase, salt)
        self.pending, self.numbers = bytearray(), itertools.count()
        target.write(salt)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.pending += data
        while len(self.pending) >= FRAME_BYTES:
            self._write_frame()
        return len(data)

    def finish(self) -> None:
        self._write_frame()

    def _write_frame(self) -> None:
        frame = bytes(self.pending[:FRAME_BYTES])
        del self.pending[:FRAME_BYTES]
        self.target.write(self.cipher.encrypt(_nonce(next(self.numbers), len(frame) < FRAME_BYTES), frame, None))


def decrypt(source: IO[bytes], target: IO[bytes], passphrase: str) -> None:
    cipher = _cipher(passphrase, source.read(SALT_BYTES))
    for number in itertools.count():
        frame = source.read(FRAME_BYTES + TAG_BYTES)
        is_last = len(frame) < FRAME_BYTES + TAG_BYTES
        try:
            target.write(cipher.decrypt(_nonce(number, is_last), frame, None))
        except InvalidTag:
            if number == 0:
                raise CommandError("That is not this backup's passphrase. Nothing was restored.") from None
            raise CommandError("The backup is damaged. Use another.") from None
        if is_last:
            return


def _nonce(number: int, is_last: bool) -> bytes:
    return number.to_bytes(11) + bytes([is_last])


def _cipher(passphrase: str, salt: bytes) -> AESGCM:
    # Keyboards differ in how they compose an accent.
    typed = unicodedata.normalize("NFC", passphrase).encode()
    return AESGCM(hashlib.scrypt(typed, salt=salt, dklen=32, **SCRYPT))


def add_passphrase_file(parser: "CommandParser") -> None:
    text = "a file whose first line is the passphrase, or - for standard input"
    parser.add_argument("--passphrase-file", metavar="FILE", help=text)


def read_passphrase(file: str) -> str:
    try:
        text = (sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()).decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise CommandError(f"Cannot read the passphrase from {file} ({cause}).") from None
    return text.partition("\n")[0].removesuffix("\r")


def ask_passphrase(*, twice: bool = False) -> str:
    if not sys.stdin.isatty():
        raise CommandError("There is no terminal to ask for the backup's passphrase on. Give --passphrase-file.")
    passphrase = getpass.getpass("Passphrase: ")
    if twice and getpass.getpass("Again: ") != passphrase:
        raise CommandError("The two passphrases differ.")
    return passphrase

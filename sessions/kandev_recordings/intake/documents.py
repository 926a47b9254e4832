"""The text of a Word document, which is how Teams and Google Meet hand out their transcripts."""

import io
import zipfile
import zlib
from xml.etree import ElementTree

from django.utils.translation import gettext as _

from kandev.core.errors import TooLarge
from kandev_recordings.errors import Unusable
from kandev_recordings.intake.text_size import check_bytes, check_lines
from kandev_recordings.limits import MAX_DOCUMENT_BYTES
from kandev_recordings.models import ImportedFile

BODY = "word/document.xml"
# Python unpacks the other methods without a bound on memory.
METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError)
PASSWORD_FLAG = 0x1
CHARACTERS = {"br": "\n", "cr": "\n", "p": "\n\n", "tab": "\t", "noBreakHyphen": "-"}


def looks_like_archive(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def read_document(data: bytes) -> str:
    """Return the body's text, with a blank line after each paragraph."""
    found = _Text()
    parser = ElementTree.XMLParser(target=found)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            body = archive.getinfo(BODY)
            if body.flag_bits & PASSWORD_FLAG or body.compress_type not in METHODS:
                raise Unusable(ImportedFile.Note.UNPACKABLE)
            if body.file_size > MAX_DOCUMENT_BYTES:
                raise TooLarge(_("A document may unpack to at most %d MiB.") % (MAX_DOCUMENT_BYTES // 2**20))
            with archive.open(body) as file:
                while piece := file.read(2**16):
                    parser.feed(piece)
                    check_bytes(found.text.tell())
                    check_lines(found.lines)
        return str(parser.close())
    except (*DAMAGE, LookupError, ElementTree.ParseError):
        raise Unusable(ImportedFile.Note.UNPACKABLE) from None


class _Text:
    """Collects the words as they are parsed. Most of a transcript is its speakers' pictures, so no tree is built."""

    def __init__(self) -> None:
        self.text, self.in_words, self.lines = io.StringIO(), False, 0

    def doctype(self, *declared: str) -> None:
        # Word writes none, and its entities could unfold to any size.
        raise ValueError

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        # Deleted words and field codes have tags of their own.
        self.in_words = tag.endswith("}t")

    def end(self, tag: str) -> None:
        self.in_words = False
        self.text.write(characters := CHARACTERS.get(tag.rpartition("}")[2], ""))
        self.lines += characters.count("\n")

    def data(self, text: str) -> None:
        if self.in_words:
            self.text.write(text)

    def close(self) -> str:
        return self.text.getvalue()

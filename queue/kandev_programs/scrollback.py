"""The end of a program's output, from which a screen can be drawn again."""

import re

# Cursor keys, wrapping, the cursor, the mouse, focus, the alternate screen and bracketed paste.
MODES = {b"1", b"7", b"25", b"47", b"1000", b"1002", b"1003", b"1004", b"1006", b"1047", b"1049", b"2004"}
OTHER_SCREEN = (b"47", b"1047", b"1049")
SWITCH = re.compile(rb"\x1b(?:\[\?([\d;]{1,64})([hl])|c)")
# Where output may be cut: at a line break or escape sequence, or else between characters.
CUT = re.compile(rb"[^\n\x1b]{0,1024}(?:\n|[\x80-\xbf]{0,3})")
# Control sequences, strings such as a title or a link, and the short ones.
SEQUENCE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]?|[\]PX^_][^\x07\x1b\n]*|[ -/]*[0-~]?)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"
)


class Scrollback:
    """The last `limit` bytes of output. A position is an offset in all the output so far."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.kept = bytearray()
        self.start = 0
        # As the dropped output left them. An editor sets its modes once, and may then write for hours.
        self.modes: dict[bytes, bytes] = {}

    @property
    def end(self) -> int:
        return self.start + len(self.kept)

    @property
    def lost_a_screen(self) -> bool:
        """Check whether the alternate screen began in dropped output, so that only the program can redraw it."""
        return any(self.modes.get(mode) == b"h" for mode in OTHER_SCREEN)

    def add(self, data: bytes) -> None:
        self.kept += data
        if len(self.kept) > self.limit:
            self._drop(len(self.kept) - self.limit * 3 // 4)

    def since(self, position: int) -> bytes:
        return bytes(self.kept[position - self.start :])

    def replay(self) -> bytes:
        """Return the bytes that redraw the screen on a terminal that has just been reset."""
        return b"".join(b"\x1b[?%s%s" % each for each in self.modes.items()) + self.kept

    def text(self) -> str:
        """Return the output as plain text, with only the last state of an overwritten line, such as a progress bar."""
        lines = SEQUENCE.sub("", self.kept.decode(errors="replace")).split("\n")
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
        # Some programs clear the screen with empty lines.
        return re.sub("\n{3,}", "\n\n", text).lstrip("\n")

    def _drop(self, at_least: int) -> None:
        cut = CUT.match(self.kept, at_least)
        assert cut
        for numbers, state in SWITCH.findall(self.kept, 0, cut.end()):
            if not state:
                self.modes.clear()
            for mode in filter(MODES.__contains__, numbers.split(b";")):
                # Their order counts, as with the kinds of mouse reports.
                self.modes.pop(mode, None)
                self.modes[mode] = state
        del self.kept[: cut.end()]
        self.start += cut.end()

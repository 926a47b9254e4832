"""A terminal's output as HTML. Colours become the page's own, which can be read in the light and in the dark."""

import colorsys
from collections.abc import Iterator
from dataclasses import dataclass, replace

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from kandev.core.terminal import CODE

# Black and white are left to the page.
COLOURS = ["", "red", "green", "yellow", "blue", "magenta", "cyan", ""]
BY_HUE = ["red", "yellow", "green", "cyan", "blue", "magenta"]


@dataclass(frozen=True)
class Style:
    colour: str = ""
    weight: str = ""

    def after(self, code: str) -> "Style":
        style = self
        parts = code[2:-1].replace("::", ":").replace(":", ";").split(";")
        numbers = (int(part[:4]) if part.isdigit() else 0 for part in parts)
        for number in numbers:
            if number == 0:
                style = Style()
            elif number in (1, 2, 22):
                style = replace(style, weight={1: "bold", 2: "faint"}.get(number, ""))
            elif 30 <= number <= 37 or 90 <= number <= 97:
                style = replace(style, colour=COLOURS[number % 10])
            elif number in (38, 39):
                style = replace(style, colour=_nearest(numbers) if number == 38 else "")
            elif number in (48, 58):
                _nearest(numbers)
        return style

    def around(self, text: str) -> str:
        classes = " ".join(f"ansi-{name}" for name in (self.colour, self.weight) if name)
        return f'<span class="{classes}">{escape(text)}</span>' if classes and text else escape(text)


def render_output(output: str) -> SafeString:
    """Render terminal output as HTML, with only the last state of an overwritten line, such as a progress bar."""
    style, lines = Style(), []
    for line in output.split("\n"):
        runs: list[tuple[Style, str]] = []
        at = 0
        for code in CODE.finditer(line):
            runs.append((style, line[at : code.start()]))
            at = code.end()
            if code[0].startswith("\x1b[") and code[0].endswith("m"):
                style = style.after(code[0])
        lines.append("".join(_last_state([*runs, (style, line[at:])])))
    return mark_safe("\n".join(lines).rstrip())


def _last_state(runs: list[tuple[Style, str]]) -> list[str]:
    shown: list[str] = []
    returned = False
    for style, text in runs:
        for index, piece in enumerate(text.split("\r")):
            returned = returned or index > 0
            if piece:
                if returned:
                    shown, returned = [], False
                shown.append(style.around(piece))
    return shown


def _nearest(numbers: Iterator[int]) -> str:
    """Consume a 256-colour or RGB code, and return the nearest of the page's colours."""
    if next(numbers, 0) == 2:
        parts = [min(next(numbers, 0), 255) / 255 for _ in range(3)]
    elif (number := next(numbers, 0)) < 16:
        return COLOURS[number % 8]
    else:
        parts = [(number - 16) // step % 6 / 5 if number < 232 else 0 for step in (36, 6, 1)]
    hue, saturation, _value = colorsys.rgb_to_hsv(*parts)
    return BY_HUE[round(hue * 6) % 6] if saturation > 0.25 else ""

"""The demo's meeting, and the fixed text that stands in for a model's minutes of it."""

from typing import Any

SUBTITLES = """WEBVTT

00:00.000 --> 00:06.000
<v Speaker A>This is a sample, made from subtitles, so it has no sound.

00:07.000 --> 00:14.000
<v Speaker B>People give up at the checkout when they see the price of shipping.

00:15.000 --> 00:21.000
<v Speaker C>Then let us ship orders of fifty or more for nothing.

00:22.000 --> 00:29.000
<v Speaker A>Agreed. Somebody should also show the price of shipping in the cart.

00:30.000 --> 00:34.000
<v Speaker B>I will do that this week.

00:36.000 --> 00:45.000
<v Speaker C>Now add a recording of your own. This machine transcribes it, and tells its voices apart.
"""
MINUTES = {
    "summary": [{"line": 2, "text": "The price of shipping puts people off at the checkout."}],
    "decisions": [{"line": 3, "text": "Orders of 50.00 or more will ship free."}],
    "action_items": [{"line": 4, "text": "Speaker B shows the price of shipping in the cart, this week."}],
}
NO_MODEL = {
    "summary": ["The demo has no model, and knows only its own meeting. Choose one in Settings, Minutes."],
    "decisions": [],
    "action_items": [],
}


def minutes_of(transcript: str) -> dict[str, Any]:
    return MINUTES if "made from subtitles, so it has no sound" in transcript else NO_MODEL

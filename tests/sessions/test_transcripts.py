import html
import re
from datetime import timedelta

import pytest
from markdown_it import MarkdownIt

from kandev.environment import seconds_or
from kandev_sessions.assembly import Utterance, assemble
from kandev_sessions.models import Message, Session
from kandev_sessions.participants import Participant
from kandev_sessions.passages import passages
from tests.support.sessions import NOON, conversation, recording


def blocks_of(segments, gap=15):
    said = [
        Utterance(
            Participant(who, who), NOON + timedelta(seconds=float(start)), NOON + timedelta(seconds=float(end)), text
        )
        for who, start, end, text in re.findall(r"(\w+):([\d.]+)-([\d.]+) ([^,]*)", segments)
    ]
    return assemble(said, timedelta(seconds=gap))


@pytest.mark.parametrize(
    ("segments", "gap", "blocks"),
    [
        ("1:0-2 a, 1:17-18 b", 15, "1@0 a b"),
        ("1:0-2 a, 1:17.1-18 b", 15, "1@0 a, 1@17.1 b"),
        ("1:0-9 a, 2:3-4 b, 1:9-12 c", 15, "1@0 a, 2@3 b, 1@9 c"),
        ("10:5-6 x, 9:5-7 y", 15, "9@5 y, 10@5 x"),
        ("1:0-40 a, 1:5-6 b, 1:50-51 c", 15, "1@0 a b c"),
        ("1:0-1 a, 2:2-3  , 1:4-5  b ", 15, "1@0 a b"),
        ("1:0-1 a, 1:1-2 b, 1:2.1-3 c", 0, "1@0 a b, 1@2.1 c"),
    ],
)
def test_assemble(segments, gap, blocks):
    made = (
        f"{one.speaker.speaker_id}@{(one.start - NOON).total_seconds():g} {one.text}"
        for one in blocks_of(segments, gap)
    )
    assert ", ".join(made) == blocks


@pytest.mark.parametrize(
    ("text", "gap"), [("0", 0), ("2.5", 2.5), ("-1", 15), ("half a minute", 15), ("nan", 15), ("inf", 15)]
)
def test_an_unreadable_merge_gap_means_the_default(monkeypatch, text, gap):
    monkeypatch.setenv("KANDEV_MERGE_GAP_SECONDS", text)
    assert seconds_or("KANDEV_MERGE_GAP_SECONDS", 15) == gap


def test_a_long_block_is_shown_in_passages_that_lose_nothing():
    [block] = blocks_of(f"1:0-1 a, 1:2-3 b, 1:9-10 {'c' * 400}, 1:10-11 d")
    shown = list(passages(Session(started_at=NOON), block))
    assert [one.start for one in shown] == [0, 9, 10]
    assert " ".join(one.text for one in shown) == block.text


def test_a_transcript_has_the_documented_shape(api, member):
    session = recording(member, {"50:silent": [], "100:chair": [(191, 193, " wir sind uns einig ")]})
    member.first_name, member.last_name = "Board", "Chair"
    member.save()
    session.tracks.filter(speaker_id="100").update(account=member)
    chair = {"discord_user_id": "100", "display_name": "chair"}
    assert api(member).get(f"/api/sessions/{session.pk}/transcript").json() == {
        "session_id": session.pk,
        "started_at": "2026-08-21T12:00:00+00:00",
        "ended_at": "2026-08-21T13:00:00+00:00",
        "audio_available": False,
        "pending_tracks": 0,
        "failed_tracks": 0,
        "participants": [
            chair | {"external_user_id": str(member.pk), "external_display_name": "Board Chair"},
            {
                "discord_user_id": "50",
                "display_name": "silent",
                "external_user_id": None,
                "external_display_name": None,
            },
        ],
        "blocks": [chair | {"started_at": "2026-08-21T12:03:11+00:00", "text": "wir sind uns einig"}],
    }


def test_an_open_agent_session_has_a_block_for_each_prompt_answer_and_notice(api, member):
    session = conversation(member)
    for kind, text in [("prompt", "a\nb"), ("thought", "x"), ("answer", "c"), ("answer", "d"), ("notice", "e")]:
        Message.objects.create(session=session, kind=kind, text=text, account=member, revision=1)
    blocks = api(member).get(f"/api/sessions/{session.pk}/transcript").json()["blocks"]
    assert [f"{one['display_name']}: {one['text']}" for one in blocks] == [
        "member: a\nb",
        "Shell: c",
        "Shell: d",
        "Kandev: e",
    ]


@pytest.mark.parametrize("gap", [15, 0])
def test_the_api_the_page_and_the_exports_merge_alike_and_cues_keep_their_timing(api, client, member, settings, gap):
    settings.MERGE_GAP_SECONDS, count = gap, 1 if gap else 2
    session = recording(member, {"1:chair": [(1, 2, "one"), (3.25, 3700, "two")]})
    url, caller = f"/api/sessions/{session.pk}", api(member)
    client.force_login(member)
    assert len(caller.get(f"{url}/transcript").json()["blocks"]) == count
    assert client.get(f"/sessions/{session.pk}").text.count('class="block ') == count
    assert [caller.get(f"{url}/export/{kind}").text.count("chair") for kind in ("md", "txt")] == [count] * 2
    assert "2\n00:00:03,250 --> 01:01:40,000\nchair: two" in caller.get(f"{url}/export/srt").text
    assert "00:00:03.250 --> 01:01:40.000\n<v chair>two" in caller.get(f"{url}/export/vtt").text


def test_words_stay_text_in_exports_and_on_the_page(api, client, member):
    words = "# <script>x</script> *a* [b](c) --> 1."
    session = recording(member, {"1:<b>chair</b>": [(1, 2, words)]}, title='"; <i>')
    export = {kind: api(member).get(f"/api/sessions/{session.pk}/export/{kind}") for kind in ("md", "vtt", "srt")}
    assert f"<p>{html.escape(words)}</p>" in MarkdownIt().render(export["md"].text)
    assert [export[kind].text.count("-->") for kind in ("vtt", "srt")] == [1, 1]
    assert export["md"]["Content-Disposition"] == 'attachment; filename="i.md"'
    client.force_login(member)
    for text in (
        export["vtt"].text,
        export["srt"].text,
        *(client.get(url).text for url in ("/sessions", f"/sessions/{session.pk}")),
    ):
        assert not re.search("<(script|b|i)>", text)

"""However much an agent has said, an answer holds a page of it, or is made as it is read."""

import json
import re

import pytest
from asgiref.sync import async_to_sync

from kandev_sessions.assembly import by_first_words
from kandev_sessions.conversations import blocks_of
from kandev_sessions.exports import FORMATS
from kandev_sessions.messages import fitting, save_messages
from kandev_sessions.models import Message
from kandev_sessions.participants import members_of
from kandev_sessions.serializers import TranscriptSerializer
from kandev_sessions.transcripts import Transcript
from tests.support.sessions import conversation


@pytest.fixture
def session(admin, member):
    """Four turns, whose answers are 600,000 characters each."""
    session = conversation(admin, member)
    for number, sender in enumerate([member, admin, member, admin]):
        prompt = Message(kind="prompt", text=f"prompt {number}", account=sender, status="completed")
        save_messages(session, [prompt, Message(kind="answer", text=f"answer {number} ".ljust(600_000, "é"))])
    return session


def body_of(response):
    async def read():
        return [piece async for piece in response]

    pieces = async_to_sync(read)()
    assert len(pieces) > 3
    return b"".join(pieces).decode()


@pytest.mark.parametrize(
    ("texts", "details", "limit", "count"),
    [
        ([], 0, 20, 0),
        ([1] * 20, 0, 20, 20),
        ([1] * 21, 0, 20, 20),
        ([1] * 3, 0, 2, 2),
        ([5000, 1], 0, 20, 1),
        ([400, 400, 400], 0, 20, 2),
        ([1] * 12 + [5000, 1], 0, 20, 12),
        ([0, 0, 0], 400, 20, 2),
    ],
)
@pytest.mark.both_databases
def test_a_page_ends_at_its_count_or_its_size(admin, texts, details, limit, count):
    session = conversation(admin)
    save_messages(session, [Message(kind="tool", text="x" * size, data={"output": "x" * details}) for size in texts])
    messages = session.messages.order_by("pk")
    assert fitting(messages, limit, 1000) == (list(messages[:count]), count < len(texts))


@pytest.mark.both_databases
def test_the_transcript_and_the_exports_stream_and_are_whole(session, api, admin):
    route, blocks = f"/api/sessions/{session.pk}", list(blocks_of(session))
    whole = Transcript(session, by_first_words(members_of(session), blocks), blocks)
    assert json.loads(body_of(api(admin).get(f"{route}/transcript"))) == TranscriptSerializer(whole).data
    for extension, kind in FORMATS.items():
        assert body_of(api(admin).get(f"{route}/export/{extension}")) == "\n\n".join(kind.paragraphs(whole)) + "\n"


def test_the_session_page_leads_through_all_of_it(session, client, admin):
    client.force_login(admin)
    query, seen = "", []
    while query is not None:
        page = client.get(f"/sessions/{session.pk}{query}").content.decode()
        assert len(page) < 1_100_000
        assert ("Back to the start" in page) == bool(query)
        seen += re.findall(r">((?:prompt|answer) \d)", page)
        query = next(iter(re.findall(r'href="([^"]+)">Read on', page)), None)
    assert seen == [f"{kind} {number}" for number in range(4) for kind in ("prompt", "answer")]

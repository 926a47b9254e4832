"""What is kept of an agent's updates."""

from acp import schema
from hypothesis import given
from hypothesis import strategies as st

from kandev_runner.recorder import Recorder


def recorded(*updates):
    recorder = Recorder(lambda: None)
    for update in updates:
        recorder.add(schema.SessionNotification.model_validate({"sessionId": "s", "update": update}).update)
    return recorder.drain()


def chunk(words, **fields):
    return {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": words}, **fields}


def tool(**fields):
    return {"sessionUpdate": "tool_call_update", "toolCallId": "call", **fields}


def test_a_new_message_id_begins_a_new_message():
    drafts = recorded(chunk("One", messageId="a"), chunk("."), chunk("# Two", messageId="b"), chunk("!", messageId="b"))
    assert [draft.text for draft in drafts] == ["One.", "# Two!"]


def test_raw_output_is_kept_only_where_there_is_nothing_better():
    resource = {"type": "content", "content": {"type": "resource", "resource": {"uri": "file:///a", "text": "read"}}}
    assert recorded(tool(rawOutput="raw"))[0].data == {"call_id": "call", "output": "raw"}
    assert recorded(tool(content=[resource]), tool(rawOutput={"text": "read"}))[0].data == {
        "call_id": "call",
        "output": "read",
    }


@given(st.integers(0, 9999))
def test_a_change_anywhere_in_a_long_file_is_kept_with_its_neighbours(at):
    old = [f"line {number}\n" for number in range(10_000)]
    new = [*old[:at], "changed\n", *old[at + 1 :]]
    [call] = recorded(tool(content=[{"type": "diff", "path": "a", "oldText": "".join(old), "newText": "".join(new)}]))
    around = slice(max(0, at - 3), at + 4)
    assert call.data["diffs"] == [{"path": "a", "old_text": "".join(old[around]), "new_text": "".join(new[around])}]


def test_the_end_of_an_answer_is_plain_for_the_next_prompt_even_if_a_code_came_in_two_pieces():
    recorder = Recorder(lambda: None)
    for words in ("\x1b[3", "1mFAILED\x1b[0m", "\x1b[32m.\x1b[0m" * 1000):
        recorder.add(schema.AgentMessageChunk.model_validate(chunk(words)))
    assert recorder.tail == "FAILED" + "." * 1000

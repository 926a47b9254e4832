from importlib import import_module

import pytest
from django.utils import translation
from hypothesis import given
from hypothesis import strategies as st

from kandev.core import stored_text
from kandev.core.stored_text import from_columns, joined, to_columns, translated
from kandev_git import sentences as git
from kandev_queue.models import QueueState
from kandev_queue.status import read_status
from kandev_runner import sentences as runner
from kandev_sessions.models import Message
from kandev_worktrees import sentences as worktrees
from tests.support.schema import rolled_back

migration = import_module("kandev_queue.migrations.0009_coded_notices")


def filled(english):
    return migration.PLACEHOLDER.sub(lambda found: "7" if found[2] == "d" else "v1.2", english)


def in_portuguese(text):
    with translation.override("pt"):
        return translated(text)


def as_written(parts):
    def fill(part):
        values = {name: v if isinstance(v, int) else as_written(v) for name, v in part.get("values", {}).items()}
        return migration.ENGLISH[part["code"]] % values.get("", values)

    return "".join(part if isinstance(part, str) else fill(part) for part in parts)


def test_each_released_sentence_is_recognised_and_keeps_its_code_and_placeholders():
    in_portuguese(runner.APPROVED % "")
    for code, english in migration.ENGLISH.items():
        [part] = migration.parts_of(filled(english))
        assert migration.ENGLISH[part["code"]] == english
        assert set(migration.PLACEHOLDER.findall(stored_text._english[code])) == set(
            migration.PLACEHOLDER.findall(english)
        )


@given(st.lists(st.sampled_from([*map(filled, migration.ENGLISH.values())]) | st.sampled_from(" \n") | st.text()))
def test_the_parts_of_any_text_make_that_text(pieces):
    text = "".join(pieces)
    assert as_written(migration.parts_of(text) or [text]) == text


@pytest.mark.slow
@pytest.mark.both_databases
def test_stored_notices_and_pauses_get_their_codes_and_keep_their_text(transactional_db, local):
    output = "The agent's model failed."
    notices = [
        joined("\n\n", runner.AGENT_EXITED % "1", runner.LAST_OUTPUT, output),
        runner.NO_CHECKPOINT % (git.GIT_SAID % "one\ntwo" + "\n" + git.DISK_FULL % "/work"),
        joined(" ", worktrees.SETUP_FAILED % 3, runner.THEN_RESUME % (worktrees.HIDDEN_PATH_TO_SHARE % "/a.b"))
        + "\n\nx",
        runner.APPROVED % output,
        "usage limit reached",
    ]
    session = local.paused_session()
    rows = [("answer", output), *(("notice", to_columns(notice)[0]) for notice in notices)]
    Message.objects.bulk_create(
        Message(session_id=session.identity.session_id, kind=kind, text=text, revision=0) for kind, text in rows
    )
    QueueState.objects.update(paused_detail=rows[1][1])
    with rolled_back(("kandev_queue", "0008_deleted_cost")):
        pass

    found = list(Message.objects.filter(revision=0).values_list("text", "text_parts"))
    assert [text for text, _parts in found] == [text for _kind, text in rows]
    assert [in_portuguese(from_columns(*row)) for row in found] == [output, *map(in_portuguese, notices)]
    with translation.override("pt"):
        assert read_status(session.identity)["paused_detail"] == translated(notices[0]) != notices[0]

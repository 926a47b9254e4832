"""An agent's question, from its schema to the values that it gets."""

import pytest
from acp import schema
from hypothesis import given
from hypothesis import strategies as st

from kandev.core.errors import Invalid
from kandev.core.text import storable_json
from kandev_runner.elicitation import fields_of
from kandev_runner.questions import clean_values
from tests.support.client import Socket

PROPERTIES = {
    "name": {"type": "string", "maxLength": 5},
    "day": {"type": "string", "format": "date"},
    "moment": {"type": "string", "format": "date-time"},
    "mail": {"type": "string", "format": "email"},
    "size": {"type": "number", "minimum": 0},
    "count": {"type": "integer"},
    "kind": {"type": "string", "enum": ["a", "b"]},
    "some": {"type": "array", "maxItems": 1, "items": {"anyOf": [{"const": v, "title": v} for v in "ab"]}},
    "novel": {"type": "colour"},
}


def fields(*required):
    return fields_of(schema.ElicitationSchema.model_validate({"properties": PROPERTIES, "required": required}))


def test_values_reach_the_agent_in_its_own_types():
    typed = {"name": [""], "day": ["2030-01-31"], "size": ["1.5"], "count": 0, "kind": "b", "some": ["a"], "other": 1}
    assert clean_values(fields(), typed) == {"day": "2030-01-31", "size": 1.5, "count": 0, "kind": "b", "some": ["a"]}


@pytest.mark.parametrize(
    ("name", "value"),
    [("kind", ""), ("kind", "c"), ("name", "longer"), ("name", "\ud83d"), ("size", -1), ("some", ["a", "b"])],
)
def test_a_wrong_value_is_refused_by_its_label(name, value):
    with pytest.raises(Invalid, match=f"^{name}: "):
        clean_values(fields("kind"), {"kind": "a", name: value})


anything = st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.sampled_from("a1@.-\0\ud83d"))


@given(st.dictionaries(st.sampled_from(list(PROPERTIES)), anything | st.lists(anything), max_size=2))
def test_any_answer_is_refused_or_can_be_stored(values):
    try:
        cleaned = clean_values(fields(), values)
    except Invalid as refusal:
        cleaned = str(refusal.message)
    assert storable_json(cleaned) == cleaned


def test_a_form_that_needs_a_field_of_an_unknown_type_cannot_be_shown():
    assert fields("novel") is None


def test_a_question_waits_for_a_person_unless_the_agent_works_unattended(project):
    session, unattended = project.session(), project.session(project.add_agent("Unattended", approve_all=True))
    project.add(session, "[chatter] [question] [question]")
    project.until(session, "needs_permission")
    assert "Asks a question" in project.server.sign_in("member").get(project.server.url).text
    route = f"/api/sessions/{session['session_id']}/permissions/{project.messages(session, 'permission')[0]['id']}"

    def answer(**values):
        return project.server.http("POST", route, json=session | {"option_id": "accept", "values": values}).status_code

    assert [answer(), answer(fruit="f"), answer(fruit="q")] == [400, 200, 409]
    project.until(session, "needs_permission")
    Socket(project.server).ask("agent.cancel", **session)
    project.until(session)
    project.add(unattended, "[question]")
    project.until(unattended)

    assert [line["action"] for line in project.log("question")] == ["accept", "cancel", "decline"]
    assert project.log("question")[0]["content"] == {"fruit": "f", "sealed": False}
    assert [request["status"] for request in project.messages(session, "permission")] == ["answered", "cancelled"]
    assert "works unattended: Which jam?" in project.said(unattended, "notice")[0]

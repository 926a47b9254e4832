from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev_queue.joined_prompts import can_fold, join
from kandev_queue.prompts import WORKFLOW, Prompt, Sender

ONE, OTHER = Sender("one", 1), Sender("other", 2)
TAIL = Prompt(ONE, "a")


def files(count, size=1):
    return [{"attachment_id": str(n), "name": "f", "mime_type": "text/plain", "size": size} for n in range(count)]


def references(numbers):
    return [{"ref": str(number)} for number in numbers]


@pytest.mark.parametrize(
    ("tail", "new", "folds"),
    [
        ({}, {}, True),
        ({}, {"sender": Sender("renamed", 1)}, True),
        ({}, {"sender": OTHER}, False),
        ({"sender": Sender("gone")}, {"sender": Sender("gone")}, False),
        ({"sender": Sender.agent("t1")}, {"sender": Sender.agent("t1")}, True),
        ({"sender": Sender.agent("t1")}, {"sender": Sender.agent("t2")}, False),
        ({"sender": WORKFLOW}, {"sender": WORKFLOW}, False),
        ({}, {"model": "deep"}, False),
        ({"model": "deep"}, {"model": "deep"}, True),
        ({"plan_mode": True}, {}, False),
        ({"coalesce_key": "ci"}, {}, False),
        ({}, {"coalesce_key": "ci"}, False),
        ({}, {"content": "x" * 199_997}, True),
        ({}, {"content": "x" * 199_998}, False),
        ({"attachments": files(5)}, {"attachments": files(5)}, True),
        ({"attachments": files(5)}, {"attachments": files(6)}, False),
        ({"attachments": files(1, 60 * 2**20)}, {"attachments": files(1, 60 * 2**20)}, False),
        ({"entity_references": references(range(100))}, {"entity_references": references([7])}, True),
        ({"entity_references": references(range(100))}, {"entity_references": references([100])}, False),
        ({"context_files": list(map(str, range(200)))}, {"context_files": ["new"]}, False),
    ],
)
def test_what_folds(tail, new, folds):
    assert can_fold(replace(TAIL, **tail), replace(TAIL, **new)) is folds


@pytest.mark.parametrize(("earlier", "later", "joined"), [("a", "b", "a\n\nb"), ("", "b", "b"), (" a\n", "", " a\n")])
def test_a_blank_line_goes_only_between_two_texts(earlier, later, joined):
    assert join(Prompt(ONE, earlier), Prompt(ONE, later)).content == joined


def test_joining_never_drops_plan_mode():
    plain, planned = Prompt(ONE, "a"), Prompt(ONE, "b", model="deep", plan_mode=True)
    for joined in (join(plain, planned), join(planned, plain)):
        assert (joined.model, joined.plan_mode) == ("deep", True)


@given(st.lists(st.sampled_from("abcde")), st.lists(st.sampled_from("abcde")))
def test_references_and_context_files_form_ordered_unions(earlier, later):
    joined = join(*(Prompt(ONE, entity_references=references(n), context_files=n) for n in (earlier, later)))
    union = list(dict.fromkeys(earlier + later))
    assert (joined.context_files, joined.entity_references) == (union, references(union))

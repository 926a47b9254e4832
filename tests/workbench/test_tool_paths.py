import json

import pytest

from kandev.workbench.templatetags.conversation import asked_for, tool_title
from kandev_sessions.models import Message
from kandev_sessions.tool_paths import Link, TaskFolder


@pytest.fixture
def folder():
    folder = TaskFolder(None)
    vars(folder)["spellings"] = ["/srv/my task", "/mnt/real"]
    return folder


@pytest.mark.parametrize(
    ("text", "short"),
    [
        ("Read `/srv/my task/src/a.py`", "Read `src/a.py`"),
        ("cd '/srv/my task' && ls /mnt/real/ /mnt/real/b", "cd '.' && ls . b"),
        ("mnt/real/a.py", "a.py"),
        ("/mnt/real-2/a /old/mnt/real/a", "/mnt/real-2/a /old/mnt/real/a"),
    ],
)
def test_only_the_tasks_own_folder_is_left_out(folder, text, short):
    assert folder.shorten(text) == short


def test_only_a_path_within_the_folder_is_a_link(folder):
    paths = ["/mnt/real/a #1", "./b", "/srv/my task/b", "/mnt/real", "/mnt/real/../c", "/mnt/really/d", "../e"]
    links = folder.links({"locations": [{"path": path, "line": 7} for path in paths]})
    assert [link.address for link in links] == ["#files?path=a%20%231&lines=7", "#files?path=b&lines=7"]
    assert folder.links({"input": json.dumps({"filePath": "/mnt/real/a", "path": 1})}) == [Link("a")]
    assert folder.links({"input": "[1]"}) == folder.links({"input": '{"cut'}) == []


def test_a_title_that_is_only_a_path_gets_a_verb(folder):
    title = tool_title(folder, Message(text="a.py", data={"kind": "read", "locations": [{"path": "/mnt/real/a.py"}]}))
    assert (title.before, title.path, title.link) == ("Read ", "a.py", Link("a.py"))


def test_a_command_that_waits_for_permission_is_shown_as_it_is(folder):
    command = "cd / && rm -r /mnt/real/etc"
    assert asked_for(Message(text=command, data={"kind": "execute"}), folder) == command

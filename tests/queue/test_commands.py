import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev_queue.errors import CommandStandsAlone
from kandev_queue.joined_prompts import can_fold
from kandev_queue.prompts import Prompt, Sender
from kandev_runner.models import Offer

ONE = Sender("one", 1)


@pytest.mark.parametrize("text", ["/compact", " /compact\n", "/review a/b.py", "/plugin:do-it now", "/tmpl", "/résumé"])
def test_a_command(text):
    assert Prompt(ONE, text).is_command


@pytest.mark.parametrize("text", ["/etc/hosts is wrong", "/tmp is full", "/a.py fails", "/", "// note", "run /compact"])
def test_a_path_or_a_sentence_is_no_command(text):
    assert not Prompt(ONE, text).is_command


@given(st.text(), st.text())
def test_nothing_folds_with_a_command(other, argument):
    command, prompt = Prompt(ONE, f"/compact {argument}"), Prompt(ONE, other)
    assert not can_fold(command, prompt)
    assert not can_fold(prompt, command)


def test_a_command_joins_nothing_in_any_way(local):
    session = local.busy_session()
    session.do("auto_merge.set", enabled=True)
    session.add("fix the tests"), session.add("/compact"), session.add("now the docs"), session.add("/src/a.py too")
    session.do("append", content="/clear"), session.do("append", content="done")
    expected = ["fix the tests", "/compact", "now the docs\n\n/src/a.py too", "/clear", "done"]
    for name, payload in [
        ("merge", {"entry_id": session.id_of("/compact")}),
        ("merge", {"entry_id": session.id_of("done")}),
    ]:
        with pytest.raises(CommandStandsAlone):
            session.do(name, **payload)
    assert session.do("send_now", scope="all")["sent_count"] == 1
    assert session.run_dry() == ["running", *expected]


@pytest.mark.parametrize("name", ["speckit.plan", "frontend/component", "$skill", "dev"])
def test_whatever_the_agent_offers_is_a_command(local, name):
    Offer.objects.create(agent=local.agent, workspace=local.workspace, commands=[{"name": name}])
    session = local.busy_session()
    session.do("auto_merge.set", enabled=True)
    session.add("first"), session.add(f"/{name} the login"), session.add("then"), session.add(f"/{name}.bak is a file")
    session.do("append", content=f"/{name}")
    assert session.waiting() == ["first", f"/{name} the login", f"then\n\n/{name}.bak is a file", f"/{name}"]
    session.do("update", entry_id=session.id_of(f"/{name}"), content="words after all")
    session.add("and more")
    assert session.waiting()[-1] == "words after all\n\nand more"

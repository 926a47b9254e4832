"""A person sees and changes no more through Files than the task's agent can."""

from kandev_workflow.workspaces import create_workspace, update_workspace
from tests.support.files import Files
from tests.support.sandboxes import as_agent


def test_the_workspaces_own_files_stay_hidden(confined, repository, api, member):
    repository.write({".env": "secret", "private.txt": "secret"})
    files = Files(api(member), confined.task())
    assert (files.read(".env")["code"], files.find("txt")) == ("no_worktree", ["notes.txt"])

    as_agent(files.task, f"ln -s '{repository.folder}/.env' link.txt; echo one > new.txt")
    assert (files.read("link.txt")["code"], files.find("txt")) == ("outside_folder", ["new.txt", "notes.txt"])
    files.edit("new.txt", "two\n")
    assert as_agent(files.task, "cat new.txt") == "two"


def test_in_place_what_is_hidden_or_read_only_stays_so(confined, repository, api, member, monkeypatch):
    repository.write({"other/secret.txt": "secret", "bin/tool": "true"})
    create_workspace(confined.user, name="Other", path=str(repository.folder / "other"))
    update_workspace(confined.workspace, use_worktrees=False)
    monkeypatch.setenv("PATH", str(repository.folder / "bin"), prepend=":")
    files = Files(api(member), confined.task())
    assert as_agent(files.task, "ls other; test -w bin/tool || echo read-only") == "read-only"

    assert files.list("other")["code"] == files.read("other/secret.txt")["code"] == "outside_folder"
    assert files.find("txt") == ["notes.txt"]
    assert files.edit("bin/tool", "false")["error"] == "This file is read-only."
    assert files.edit("notes.txt", "mine")["text"] == "mine"

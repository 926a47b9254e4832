"""A task over several repositories gets a pull request in each that it has changed."""

import pytest

from kandev_forges.calls import ForgeRefused
from kandev_forges.clients import talking_to
from kandev_forges.connections import save_forge
from kandev_forges.links import write_links
from kandev_forges.models import Feedback, Forge, PullRequest
from kandev_forges.repository_forges import describe_forge
from kandev_worktrees.repositories import several_in
from tests.support.fake_github import FakeGitHub
from tests.support.forges import GiteaRepository, on_gitea
from tests.support.pull_request_board import PullRequestBoard
from tests.support.sandboxes import as_agent
from tests.support.shop import RENAME, Shop
from tests.support.waiting import wait_for


@on_gitea
def test_each_gets_a_linked_request_and_the_task_is_done_when_all_are_merged(board, gitea_server, api, client):
    shop, on_api, on_web = Shop(board.workspace.path), GiteaRepository(gitea_server), GiteaRepository(gitea_server)
    shop.add("docs")
    on_web.take(shop.web)
    ship = PullRequestBoard(board, shop.api, on_api, api(board.user))
    forges = [each["forge"] for each in ship.client.get(f"/api/workspaces/{board.workspace.pk}").data["repositories"]]
    assert forges == [{"kind": "gitea", "url": on_api.url}, None, {"kind": "gitea", "url": on_web.url}]

    def merge(forge):
        route = f"/repos/{forge.path}/pulls/1/merge"
        wait_for(lambda: gitea_server.call(forge.token, "POST", route, Do="squash").ok, "Gitea to merge")

    ship.begin("sed -i s/price/cost/ api/app.py").poll()
    assert (ship.pull["repository"], ship.pull["others"]) == ("api", [])

    # A comment on the one request leads to work in a repository that has none.
    on_api.comment(1, "colleague", "The client still has the old route.")
    ship.poll()
    answer = f"Reply to comment {Feedback.objects.get().pk}: Renamed there too."
    assert "the repository in api/" in ship.work(RENAME, answer)
    [second] = ship.poll().pull["others"]
    assert (second["repository"], second["url"]) == ("web", f"{on_web.url}/pulls/1")
    assert second["url"] in on_api.call("team", "GET", "/pulls/1")["body"]
    assert ship.pull["url"] in on_web.call("team", "GET", "/pulls/1")["body"]
    reply = on_api.call("team", "GET", "/issues/1/comments")[-1]["body"]
    assert ("Renamed there too" in reply, "no file in this repository" in reply) == (True, True)
    client.force_login(board.user)
    assert client.get(f"/tasks/{ship.task.pk}/changes/files").text.count('<section class="pull"') == 2

    merge(on_api)
    ship.poll()
    assert (shop.renamed(), board.where(ship.task), ship.changes()) == ([True, False], "Review", ["web/client.js"])
    assert ship.status.startswith("ready")
    on_web.set_state(1, "closed")
    assert ship.poll().status.startswith("needs_you")
    on_web.set_state(1, "open")
    merge(on_web)
    ship.poll()
    assert (shop.renamed(), board.where(ship.task), ship.changes()) == ([True, True], "Done", [])


@pytest.mark.parametrize("is_closed_first", [True, False])
def test_with_one_merged_and_one_closed_the_task_is_done_once_the_rest_is_discarded(
    board, github, api, is_closed_first
):
    shop = Shop(board.workspace.path)
    ship = PullRequestBoard(board, shop.api, github, api(board.user))
    ship.task = board.task()
    as_agent(ship.task, "sed -i s/price/cost/ api/app.py")
    branch = ship.post("push")["branch"]
    as_agent(ship.task, RENAME)
    assert ship.changes() == ["api/app.py", "web/client.js"]
    # The fake has one repository, which stands for both.
    for prefix in ("api/", "web/"):
        PullRequest.objects.create(task=ship.task, prefix=prefix, number=github.add_pull(branch))
    github.pulls[2].state = "closed" if is_closed_first else "open"
    ship.origin.git("branch", "--force", "main", branch)
    vars(github.pulls[1]).update(state="merged", commit=ship.origin.git("rev-parse", "main"))
    ship.poll()
    github.set_state(2, "closed")
    assert ship.poll().status.startswith("needs_you: Its pull request in web was closed")
    assert (shop.renamed(), board.where(ship.task)) == ([True, False], "Backlog")

    ship.post("changes/discard", path="web/client.js")
    assert (ship.poll().status.split(":")[0], board.where(ship.task)) == ("done", "Done")


def test_a_repository_that_is_elsewhere_stops_the_push_and_never_gets_the_token(board, github, api):
    shop, client = Shop(board.workspace.path), api(board.user)
    ship = PullRequestBoard(board, shop.api, github, client)
    route = f"/api/workspaces/{board.workspace.pk}"

    def name(url):
        return client.patch(route, {"repositories": [{"path": "api", "forge": {"url": url}}]}).status_code

    assert (name("https://forge.example/team/app"), name(github.url)) == (400, 200)
    ship.begin(RENAME)
    assert ("The remote of web is not on" in ship.post("pull-request")["error"], ship.origin.branches()) == (
        True,
        ["main"],
    )
    # As for a request that was opened while an admin named another forge.
    with FakeGitHub() as former:
        with pytest.raises(ForgeRefused) as refusal, talking_to(Forge.objects.get().at(former.url)) as other:
            other.read(1)
        assert (former.exchanges, "is not on the site" in str(refusal.value)) == ([], True)


@pytest.mark.parametrize(
    ("remote", "url"),
    [
        ("git@forge.example:shop/web.git", "https://forge.example/shop/web"),
        ("https://me:key@forge.example/shop/web", "https://forge.example/shop/web"),
        ("ssh://git@ssh.forge.example:443/shop/web.git", "https://forge.example/shop/web"),
        ("git@other.example:shop/web.git", None),
        ("https://forge.example:443/shop/web", "https://forge.example/shop/web"),
        ("https://forge.example:8443/shop/web", None),
        ("/srv/shop/web.git", None),
    ],
)
def test_a_repositorys_address_follows_its_remote(board, remote, url):
    Shop(board.workspace.path).web.git("remote", "add", "origin", remote)
    Forge.objects.create(workspace=board.workspace, kind="github", url="https://forge.example/shop/api", token="key")
    assert describe_forge(several_in(board.workspace)["web"]) == (url and {"kind": "github", "url": url})


@pytest.mark.parametrize("forge", ["github", "gitlab"], indirect=True)
def test_the_links_are_written_once_and_keep_a_persons_words(board, forge):
    task, number = board.task(), forge.add_pull("work", text="Mine.")
    row = PullRequest.objects.create(task=task, prefix="api/", number=number)
    with talking_to(save_forge(board.workspace.pk, forge.kind, forge.url, forge.token), pressed=True) as client:
        for prefix, url in [("web/", "https://forge.example/12"), ("docs/", "https://forge.example/1")]:
            PullRequest.objects.create(task=task, prefix=prefix, url=url)
            for _again in range(2):
                write_links(client, row, client.read(number))
    text, edits = forge.pulls[number].text, [each for each in forge.exchanges if each.method in ("PATCH", "PUT")]
    assert (text.startswith("Mine."), text.count("https://forge.example/1"), len(edits)) == (True, 2, 2)

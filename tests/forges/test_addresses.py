from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev.core.errors import Invalid
from kandev_forges.addresses import Item, address_of, fork_of, item_at, repository_address
from kandev_forges.clients import CLIENTS
from kandev_forges.models import Forge

GITHUB = Forge(kind="github", url="https://github.com/Team/App")
GITLAB = Forge(kind="gitlab", url="https://example.org/lab/group/sub/app", site_depth=1)
GITEA = Forge(kind="gitea", url="http://example.org:3000/git/team/app")


@pytest.mark.parametrize(
    ("kind", "pasted", "root"),
    [
        ("github", "https://WWW.GitHub.com/team/app/tree/main?tab=x", "https://api.github.com/repos/team/app"),
        ("github", "https://github.com:443/team/app.git/", "https://api.github.com/repos/team/app"),
        ("github", "https://name.ghe.com/team/app", "https://api.name.ghe.com/repos/team/app"),
        ("github", "https://example.org/team/app/pulls", "https://example.org/api/v3/repos/team/app"),
        ("gitlab", "https://gitlab.com/a/b/c/-/tree/main", "https://gitlab.com/api/v4/projects/a%2Fb%2Fc"),
        ("gitea", "https://example.org/git/team/app/src/branch/main", "https://example.org/git/api/v1/repos/team/app"),
        ("gitea", "https://example.org/team/wiki", "https://example.org/api/v1/repos/team/wiki"),
    ],
)
def test_any_page_of_a_repository_leads_to_its_api(kind, pasted, root):
    assert CLIENTS[kind](Forge(kind=kind, url=pasted), False).api.root == root


@pytest.mark.parametrize(
    "url", ["github.com/a/b", "https://github.com/a", "https://u:p@github.com/a/b", "https://h/a/.."]
)
def test_other_addresses_are_refused(url):
    with pytest.raises(Invalid):
        repository_address("github", url)


@pytest.mark.parametrize(
    ("forge", "url", "item"),
    [
        (GITHUB, "https://www.github.com/team/app/issues/7#issuecomment-1", Item(7, is_pull=False)),
        (GITHUB, "https://github.com/team/app/pull/8/files?w=1", Item(8, is_pull=True)),
        (GITHUB, "https://github.com/team/app2/issues/7", None),
        (GITHUB, "https://github.com.example.org/team/app/issues/7", None),
        (GITHUB, "https://github.com/team/app/issues/7x", None),
        (GITLAB, "https://example.org/lab/group/sub/app/-/work_items/7", Item(7, is_pull=False)),
        (GITLAB, "https://example.org/lab/group/sub/app/-/merge_requests/7/diffs", Item(7, is_pull=True)),
        (GITEA, "http://example.org:3000/git/team/app/pulls/9/", Item(9, is_pull=True)),
    ],
)
def test_an_issue_or_request_is_known_by_its_address(forge, url, item):
    assert item_at(forge, url) == item
    assert item is None or item_at(forge, address_of(forge, item)) == item


@pytest.mark.parametrize(
    ("forge", "remote", "fork"),
    [
        (GITHUB, "git@github.com:team/app.git", ""),
        (GITHUB, "work:me/app", "me/app"),
        (GITHUB, "https://me:secret@github.com/me/app.git/", "me/app"),
        (GITHUB, "/srv/app.git", ""),
        (GITLAB, "ssh://git@example.org:2222/group/sub/app.git", ""),
        (GITEA, "http://example.org:3000/git/me/app.git", "me/app"),
    ],
)
def test_a_remote_names_a_fork_or_the_repository(forge, remote, fork):
    assert fork_of(forge, remote) == fork


@given(
    st.sampled_from([GITHUB, GITLAB, GITEA]),
    st.lists(st.sampled_from(["/", "-", "issues", "pull", "7", ".git", "..", "?", "#", " ", "İ", "src", "a"])).map(
        "".join
    ),
)
def test_an_address_is_refused_or_stays_on_its_host(forge, ending):
    item_at(forge, forge.url + ending)
    fork_of(forge, ending)
    with suppress(Invalid):
        address = repository_address(forge.kind, forge.url + ending)
        assert address.split("/")[:3] == forge.url.split("/")[:3]
        assert ".." not in address.split("/")

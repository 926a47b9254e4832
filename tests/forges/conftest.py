import pytest

from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.forges import Gitea, GiteaRepository
from tests.support.github_description import faults_in
from tests.workflow.conftest import board, repository  # noqa: F401


@pytest.fixture(scope="session")
def gitea_server(tmp_path_factory):
    with Gitea(tmp_path_factory.mktemp("forges") / "gitea") as running:
        yield running


@pytest.fixture
def gitea(gitea_server):
    return GiteaRepository(gitea_server)


@pytest.fixture
def github():
    """Each request and answer is checked against GitHub's description."""
    with FakeGitHub() as fake:
        yield fake
    assert sorted({fault for each in fake.exchanges for fault in faults_in(each)}) == []


@pytest.fixture
def gitlab():
    with FakeGitLab() as fake:
        yield fake


@pytest.fixture
def forge(request):
    """The one that `EACH_FORGE` names."""
    return request.getfixturevalue(request.param)

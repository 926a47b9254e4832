import gc
import os
import shutil

import pytest
from django.conf import settings as django_settings
from rest_framework.test import APIClient

from kandev.accounts.people import create_account
from kandev.accounts.tokens import issue_token
from tests.support.postgresql import Cluster
from tests.support.project import Project
from tests.support.queues import LocalProject
from tests.support.schema import create_migrated_database, migrated_database
from tests.support.server import PASSWORD, Server

pytest_plugins = ["tests.support.isolation"]


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out what starts a server, or is marked slow")
    parser.addoption("--everything", action="store_true", help="on PostgreSQL, run every test that uses a database")


def pytest_collection_modifyitems(config, items):
    def belongs(item):
        if config.getoption("quick") and ("pristine_install" in item.fixturenames or item.get_closest_marker("slow")):
            return False
        if item.get_closest_marker("postgresql"):
            return django_settings.ON_POSTGRESQL
        fixtures = {"db", "transactional_db", "cluster"} & set(item.fixturenames)
        uses_database = fixtures or item.get_closest_marker("django_db")
        is_wanted = item.get_closest_marker("both_databases") or config.getoption("everything")
        return not django_settings.ON_POSTGRESQL or (uses_database and is_wanted)

    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    items[:] = sorted(filter(belongs, items), key=lambda item: not item.get_closest_marker("early"))


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes seconds though it uses no `install`, so --quick leaves it out")
    config.addinivalue_line("markers", "early: so long that at the end of a run it would leave cores idle")
    # The collector would otherwise spend a tenth of the run walking over modules.
    gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"CI allows no skip: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def cluster():
    """The PostgreSQL cluster, or None on SQLite."""
    if not django_settings.ON_POSTGRESQL:
        yield None
        return
    with Cluster() as running:
        yield running


@pytest.fixture(scope="session")
def django_db_setup(cluster):
    """Use a copy of a migrated database."""
    database = django_settings.DATABASES["default"]
    if cluster:
        database.update(PORT=cluster.port, NAME=create_migrated_database(cluster).rpartition("/")[2])
    else:
        shutil.copy(migrated_database(), database["NAME"])


@pytest.fixture(autouse=True)
def own_files(settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path / "files"


# In this process, with real commits


@pytest.fixture
def admin(transactional_db):
    return create_account("admin", PASSWORD, admin=True)


@pytest.fixture
def member(transactional_db):
    return create_account("member", PASSWORD, admin=False)


@pytest.fixture
def stranger(transactional_db):
    return create_account("stranger", PASSWORD, admin=False)


@pytest.fixture
def api():
    """`api(user)` is a REST client with that account's token."""
    return lambda user: APIClient(headers={"Authorization": f"Bearer {issue_token(user)}"})


@pytest.fixture
def local(admin, member, tmp_path):
    return LocalProject(admin, tmp_path, [member])


# In a process of its own


@pytest.fixture(scope="session")
def pristine_install(tmp_path_factory, cluster):
    install = Server(tmp_path_factory.mktemp("pristine"), cluster and create_migrated_database(cluster))
    if not cluster:
        install.home.mkdir(mode=0o700)
        shutil.copy(migrated_database(), install.home / "kandev.sqlite3")
    install.add_people()
    return install


@pytest.fixture
def install(pristine_install, tmp_path, cluster):
    """A migrated install with three accounts, not yet started."""
    with pristine_install.copy(tmp_path, cluster) as copy:
        yield copy


@pytest.fixture
def server(install):
    return install.start()


@pytest.fixture
def project(server):
    return Project(server)

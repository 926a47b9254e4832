import pytest

from tests.support.project import Project


@pytest.fixture(scope="module")
def shared_project(pristine_install, tmp_path_factory, cluster):
    """One running server for a module whose tests leave each other alone."""
    with pristine_install.copy(tmp_path_factory.mktemp("shared"), cluster) as install:
        yield Project(install.start())

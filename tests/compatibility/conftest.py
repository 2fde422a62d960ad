import pytest

pytest.register_assert_rewrite("tests.compatibility.interface", "tests.compatibility.versions")

from tests.compatibility.interface import CHECKS_FIRST_RELEASE  # noqa: E402
from tests.compatibility.versions import REPOSITORY, Version, extract_first_release  # noqa: E402


@pytest.fixture(scope="session")
def first_release_source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first-release")
    extract_first_release(folder)
    return folder


@pytest.fixture
def old(world, first_release_source):
    return Version(world, first_release_source)


@pytest.fixture
def new(world):
    return Version(world, REPOSITORY)


@pytest.fixture
def product(request):
    """The version that is compared with interface.yaml."""
    return request.getfixturevalue("old" if CHECKS_FIRST_RELEASE else "new")

import pytest

from tests.cluster.recording import Bench


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as running:
        yield running

"""How a kind is named on the command line."""

import pytest

from gitsync.cli.trace import resources_named
from gitsync.cluster.discovery import Catalog
from gitsync.model.problems import Failure


def test_a_kind_is_not_called_missing_while_its_api_is_down():
    catalog = Catalog({}, {"metrics.k8s.io/v1beta1": frozenset()})
    for spelling in ("podmetrics", "pods.metrics.k8s.io"):
        with pytest.raises(Failure, match=r"cannot find a kind named .* unavailable: metrics"):
            resources_named(catalog, spelling)
    with pytest.raises(Failure, match="has no kind named"):
        resources_named(catalog, "widgets.example.com")

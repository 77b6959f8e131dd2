"""Ranking, on a real server."""

import pytest

from affineur.active.strategies import STRATEGIES
from tests import support


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_uncertainty_ranks_as_python_does(server, classifier, strategy):
    request = {"texts": support.texts(100), "k": 7, "strategy": strategy, "seed": 1}
    ranked = server.post("/v1/uncertainty", json=request).json()["ranked"]
    assert [item["index"] for item in ranked] == [item.index for item in classifier.rank(**request)]

"""Vectors, on a real server."""

import numpy as np

from tests import support


def test_embed_returns_the_cls_vectors(server, classifier):
    vectors = server.post("/v1/embed", json={"texts": support.texts(3)}).json()["vectors"]
    np.testing.assert_allclose(vectors, classifier.embed(support.texts(3)), atol=1e-6)

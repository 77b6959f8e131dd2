"""The deployment files against their schemas, and the Dask recipe as docs/operations.md prints it."""

import os
import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml

from tests import support

DEPLOY = support.ROOT / "deploy"


def test_the_kubernetes_manifests_follow_the_schemas():
    kinds = set()
    for name in ("kubernetes.yaml", "secret.example.yaml"):
        for manifest in yaml.safe_load_all((DEPLOY / name).read_text()):
            kubernetes_validate.validate(manifest, "1.33", strict=True)
            kinds.add(manifest["kind"])
    assert kinds == {"Deployment", "Service", "HorizontalPodAutoscaler", "PodDisruptionBudget", "Secret"}


def test_compose_accepts_its_file():
    support.require(shutil.which("docker-compose"), "no docker-compose")
    env = os.environ | {"AFFINEUR_API_KEY": "k", "POSTGRES_PASSWORD": "p", "MODELS": "/models"}
    config = subprocess.check_output(["docker-compose", "--file", DEPLOY / "compose.yaml", "config"], env=env)
    assert set(yaml.safe_load(config)["services"]) == {"affineur", "nginx", "postgres"}


def test_the_dask_recipe_gives_what_one_process_gives(bundle, classifier):
    from dask.distributed import Client

    (recipe,) = re.findall(r"```python\n(.*?)```", (support.ROOT / "docs/operations.md").read_text(), re.DOTALL)
    exec(recipe, names := {})
    texts = support.texts(200)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        results = names["classify_all"](client, bundle, texts, 50)
    assert [each.margin for each in results] == pytest.approx([r.margin for r in classifier.classify(texts)], abs=1e-5)

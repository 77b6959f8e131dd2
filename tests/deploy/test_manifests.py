"""The deployment files against their schemas, and the Dask recipe as docs/python.md prints it."""

import os
import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml
from typer.main import get_command

from affineur.cli import app
from affineur.errors import InputError
from affineur.serving.settings import Settings
from tests import support

DEPLOY = support.ROOT / "deploy"


def manifests():
    files = (DEPLOY / name for name in ("kubernetes.yaml", "secret.example.yaml", "claim.example.yaml"))
    return {manifest["kind"]: manifest for file in files for manifest in yaml.safe_load_all(file.read_text())}


def test_the_kubernetes_manifests_follow_the_schemas():
    assert {"Deployment", "Service", "HorizontalPodAutoscaler", "PodDisruptionBudget", "Secret"} < set(manifests())
    for manifest in manifests().values():
        kubernetes_validate.validate(manifest, "1.33", strict=True)


def test_replicas_on_several_nodes_can_mount_the_models():
    claim = manifests()["PersistentVolumeClaim"]
    volumes = manifests()["Deployment"]["spec"]["template"]["spec"]["volumes"]
    mounted = [volume["persistentVolumeClaim"] for volume in volumes if "persistentVolumeClaim" in volume]
    assert mounted == [{"claimName": claim["metadata"]["name"], "readOnly": True}]
    assert claim["spec"]["accessModes"] == ["ReadOnlyMany"]


def test_the_empty_keys_of_the_example_secret_open_nothing(monkeypatch):
    for name, value in manifests()["Secret"]["stringData"].items():
        monkeypatch.setenv(name, value)

    def settings():
        context = get_command(app).commands["serve"].make_context("serve", ["bundle", "--host", "0.0.0.0"])
        return Settings(**context.params)

    with pytest.raises(InputError, match="anyone on the network"):
        settings()
    monkeypatch.setenv("AFFINEUR_CLASSIFY_KEY", "k")
    assert {option: list(keys) for option, keys in settings().keys.items()} == {"--classify-key": ["k"]}
    assert settings().collect is False


def test_compose_accepts_its_file():
    support.require(shutil.which("docker-compose"), "no docker-compose")
    env = os.environ | {"AFFINEUR_API_KEY": "k", "POSTGRES_PASSWORD": "p", "MODELS": "/models"}
    config = subprocess.check_output(["docker-compose", "--file", DEPLOY / "compose.yaml", "config"], env=env)
    assert set(yaml.safe_load(config)["services"]) == {"affineur", "nginx", "postgres"}


def test_the_dask_recipe_gives_what_one_process_gives(bundle, classifier):
    from dask.distributed import Client

    section = (support.ROOT / "docs/python.md").read_text().partition("## Dask")[2]
    (recipe,) = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    names = {}
    exec(recipe, names)
    texts = support.texts(200)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        results = names["classify_all"](client, bundle, texts, 50)
    assert [each.margin for each in results] == pytest.approx([r.margin for r in classifier.classify(texts)], abs=1e-5)

"""What `pip install .` brings."""

import tomllib
from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests import support


def installed_with(name, extras=()):
    """The distributions that installing this one brings, however indirectly."""
    found, pending = set(), [(name, extra) for extra in ("", *extras)]
    while pending:
        if (current := pending.pop()) not in found:
            found.add(current)
            for need in map(Requirement, requires(current[0]) or []):
                if need.marker is None or need.marker.evaluate({"extra": current[1]}):
                    pending += [(canonicalize_name(need.name), extra) for extra in ("", *need.extras)]
    return {name for name, _ in found}


def test_only_the_export_extra_brings_torch_and_transformers():
    assert not {"torch", "transformers", "onnx"} & installed_with("affineur")
    assert {"torch", "transformers"} <= installed_with("affineur", ["export"])


def test_every_direct_dependency_is_pinned():
    project = tomllib.loads((support.ROOT / "pyproject.toml").read_text())["project"]
    lines = (support.ROOT / "constraints.txt").read_text().splitlines()
    pinned = {canonicalize_name(Requirement(line).name) for line in lines if line and not line.startswith("#")}
    extras = [need for extra, needs in project["optional-dependencies"].items() if extra != "optimum" for need in needs]
    assert {canonicalize_name(Requirement(need).name) for need in project["dependencies"] + extras} - pinned == {
        "affineur"
    }

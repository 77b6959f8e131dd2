import re

from affineur.bundle import read_bundle
from tests import support


def test_the_python_examples_make_two_bundles(base, tmp_path, monkeypatch, capsys):
    page = (support.ROOT / "docs" / "build.md").read_text()
    support.write_csv(tmp_path / "labelled.csv", support.tickets()[:60])
    support.write_csv(tmp_path / "tickets.csv", support.tickets()[60:80])
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code.replace("ENCODER", str(base)), names)
    assert "on 60 texts, by cross-validation" in capsys.readouterr().out
    assert read_bundle(tmp_path / "bundle").manifest.labels == read_bundle(tmp_path / "other-bundle").manifest.labels

import re

from tests import support

EXAMPLE = re.compile(r"```python\n(.*?)```\n\n```text\n(.*?)```", re.DOTALL)


def test_the_examples_run_and_print_as_many_words_as_the_page_shows(bundle, tmp_path, monkeypatch, capsys):
    page = (support.ROOT / "docs" / "python.md").read_text().partition("## Dask")[0]  # tests/deploy runs that recipe
    examples = EXAMPLE.findall(page)
    assert len(examples) == page.count("```python") > 0
    (tmp_path / "bundle").symlink_to(bundle)
    monkeypatch.chdir(tmp_path)
    names = {}
    for code, shown in examples:
        exec(code, names)
        assert words_by_line(capsys.readouterr().out) == words_by_line(shown)


def words_by_line(output):
    return [len(line.split()) for line in output.splitlines()]

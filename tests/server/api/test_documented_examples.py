"""The `curl` examples of the docs, sent in order to a real server. Each page must show the shape that it gets."""

import json
import re
import shlex
from typing import NamedTuple

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests import support

PAGES = ("api.md", "operations.md", "queue-api.md", "label-studio.md")
EXAMPLE = re.compile(r"```sh\n(curl [^`]*)```\n\n```(json|jsonl|text)\n([^\0]*?)\n```")
KEYED_BY_DATA = {"top", "by_label", "by_annotator"}  # the keys of these objects are not the names of fields


class Example(NamedTuple):
    method: str
    url: str  # without the host
    headers: dict
    body: str | None
    language: str  # of the answer
    answer: str


def parse(command, language, answer):
    words = iter(shlex.split(command.replace("\\\n", " "))[1:])
    options = {}
    for word in words:
        if word.startswith("-"):
            options[word] = next(words)
        else:
            url = word.removeprefix("localhost:8000")
    assert set(options) <= {"-X", "-H", "-d"}
    return Example(
        method=options.get("-X", "POST" if "-d" in options else "GET"),
        url=url,
        headers=dict([options["-H"].split(": ")]) if "-H" in options else {},
        body=options.get("-d"),
        language=language,
        answer=answer,
    )


def examples(page):
    text = (support.ROOT / "docs" / page).read_text()
    found = [parse(*match) for match in EXAMPLE.findall(text)]
    assert len(found) == text.count("\ncurl "), f"a request in {page} has no answer under it"
    return found


def assert_same_shape(shown, real, path):
    """Both have the same fields, with values of the same types. Null stands for any value."""
    if shown is None or real is None:
        return
    assert type(shown) is type(real), path
    if isinstance(shown, dict) and path[-1] in KEYED_BY_DATA:
        assert_same_shape(list(shown.values()), list(real.values()), path)
    elif isinstance(shown, dict):
        assert list(shown) == list(real), path
        for name in shown:
            assert_same_shape(shown[name], real[name], [*path, name])
    elif isinstance(shown, list) and real:
        for entry in shown:
            assert_same_shape(entry, real[0], [*path, "[]"])


def series(metrics):
    families = text_string_to_metric_families(metrics)
    return {(sample.name, *sorted(sample.labels)) for family in families for sample in family.samples}


@pytest.fixture(scope="module")
def fresh_server(bundle, tmp_path_factory):
    """The examples need an empty queue, and change its labels."""
    with support.serving(bundle, scratch=tmp_path_factory.mktemp("examples")) as client:
        yield client


def test_each_example_gets_the_answer_that_is_shown(fresh_server):
    for example in (example for page in PAGES for example in examples(page)):
        real = fresh_server.request(example.method, example.url, headers=example.headers, content=example.body)
        if example.language == "text":
            assert real.status_code == 200
            assert series(example.answer) <= series(real.text)
            continue
        shown = json.loads(example.answer.replace(", ...]", "]"))
        is_problem = isinstance(shown, dict) and "title" in shown
        assert real.status_code == (shown["status"] if is_problem else 200), example.url
        assert_same_shape(shown, real.json(), [example.url])


def test_every_route_has_an_example(fresh_server):
    paths = fresh_server.get("/openapi.json").json()["paths"]
    routes = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    shown = {(example.method, example.url.partition("?")[0]) for page in PAGES for example in examples(page)}
    assert shown == routes

import json

import pytest
import typer

from affineur_bench import evidence


def test_a_part_prints_its_figures_and_gives_the_exit_status(bundle, capsys):
    with pytest.raises(typer.Exit) as stopped:
        evidence.main(bundle, ["soak"], soak_seconds=1)
    figures = json.loads(capsys.readouterr().out)
    assert (figures["part"], figures["answered"], figures["failures"]) == ("soak", 10, 0)
    assert len(figures["megabytes"]) == 10
    assert (stopped.value.exit_code == 0) == figures["passed"]


def test_an_unknown_part_is_refused_before_any_server_starts():
    with pytest.raises(typer.BadParameter, match="No part is called speed"):
        evidence.main(part=["speed"])

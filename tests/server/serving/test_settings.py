"""Settings that are refused, and how the command line reads them."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from affineur.cli import app
from affineur.errors import InputError
from affineur.serving.settings import Settings


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.org"])
def test_listening_beyond_loopback_takes_a_key_or_a_flag(host):
    with pytest.raises(InputError, match="--allow-anonymous"):
        Settings(Path("bundle"), host=host)
    Settings(Path("bundle"), host=host, api_key=["key"])
    Settings(Path("bundle"), host=host, allow_anonymous=True)


@pytest.fixture
def started(monkeypatch):
    """The settings of each server that the command would have started. No model is loaded, and no port opened."""
    started = []
    monkeypatch.setattr("affineur.api.server.run", started.append)
    return started


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        (["--api-key", "clé"], {}, "--api-key must be printable ASCII"),
        ([], {"AFFINEUR_ADMIN_KEY": "two words"}, "--admin-key has several keys"),
        (["--host", "0.0.0.0"], {}, "--allow-anonymous"),
    ],
)
def test_keys_are_refused_before_the_model_loads_and_the_port_opens(started, arguments, env, message):
    with pytest.raises(InputError, match=message):
        CliRunner().invoke(app, ["serve", "bundle", *arguments], env=env, catch_exceptions=False)
    assert not started


def test_options_and_variables_become_settings(started):
    keys = ["a" * 16, "b" * 16]
    env = {"AFFINEUR_BUNDLE": "bundle", "AFFINEUR_API_KEY": " ".join(keys), "AFFINEUR_MAX_QUEUE": "9"}
    CliRunner().invoke(app, ["serve", "--queue", "mail", "--collect"], env=env, catch_exceptions=False)
    assert started == [Settings(Path("bundle"), max_queue=9, queue="mail", collect=True, api_key=keys)]
    assert keys[0] not in repr(started)
    assert CliRunner().invoke(app, ["serve", "bundle", "--guard-share", "2"]).exit_code == 2

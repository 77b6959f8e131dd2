from pathlib import Path

import pytest

from affineur.annotation.options import display_name, locate
from affineur.annotation.store.database import Database
from affineur.errors import InputError


def test_the_default_database_does_not_depend_on_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    assert locate(None) == tmp_path / "data" / "affineur" / "queue.db"
    assert locate("sqlite:///here.db") == locate("here.db") == tmp_path / "here.db"
    assert locate("sqlite:////var/q.db") == Path("/var/q.db")
    Database(locate(None)).close()
    assert locate(None).stat().st_mode & 0o077 == 0
    for unusable in ("mysql://u:hunter2@h/d", "sqlite://", ":memory:"):
        with pytest.raises(InputError, match="--db takes"):
            locate(unusable)


@pytest.mark.parametrize("url", ["u:hunter2@h:5/d", "u:hun@ter?2@h:5/d", "h:5/d?user=u&password=hun@ter2"])
def test_a_databases_name_holds_no_password(url):
    assert display_name(locate(f"postgres://{url}")) == "postgresql://h:5/d"

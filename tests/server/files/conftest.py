import json

import pytest


@pytest.fixture
def saved(tmp_path):
    """Save text, bytes or a JSON value under a name, and return the path."""

    def save(name, content, encoding="utf-8"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content, ensure_ascii=False)
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save

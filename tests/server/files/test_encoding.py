import pytest

from affineur.errors import InputError
from affineur.files import assuming_encoding, input_file, read_texts


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_accents_far_into_a_file_decide_its_encoding(saved, encoding):
    assert read_texts(saved("t.txt", "plain\n" * 30_000 + "déjà\n", encoding))[-1] == "déjà"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "text", ["😡" * 40_000, "a" + "é" * 70_000, "\x1b[31m§¤¦±×÷ÿ\x07", "é", "Ã©", "بطاقتي ضاعت"], ids=len
)
def test_valid_unicode_is_never_taken_for_windows_1252(saved, text, encoding):
    assert read_texts(saved("t.txt", text, encoding)) == [text]


@pytest.mark.parametrize("gap", [0, 100_000])
def test_mixed_encodings_are_refused(saved, gap):
    with pytest.raises(InputError, match=r"mixes .* UTF-8"):
        read_texts(saved("t.txt", "déjà\n".encode() + b"plain\n" * gap + "déjà vu\n".encode("cp1252")))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("size", range(4, 16, 2))
def test_the_head_may_end_inside_a_character(saved, monkeypatch, encoding, size):
    monkeypatch.setattr(input_file, "_HEAD_BYTES", size)
    assert read_texts(saved("t.txt", "aé😡€ déjà vu", encoding)) == ["aé😡€ déjà vu"]


def test_a_guess_is_announced(saved, capsys):
    assert read_texts(saved("t.txt", "déjà", "cp1252")) == ["déjà"]
    assert "read as Windows-1252. If its accents look wrong, give --encoding" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["mac_roman", "cp850", "utf-16-le", "utf-32", "iso-8859-15"])
def test_a_named_encoding_applies_to_the_files_that_are_not_utf8(saved, encoding, capsys):
    with assuming_encoding(encoding):
        assert read_texts(saved("t.csv", "text\nreçu déjà", encoding)) == ["reçu déjà"]
        assert read_texts(saved("t.jsonl", '{"text": "reçu déjà"}')) == ["reçu déjà"]
    assert not capsys.readouterr().err


def test_an_accent_past_the_head_is_refused_until_the_encoding_is_named(saved, monkeypatch):
    monkeypatch.setattr(input_file, "_HEAD_BYTES", 4)
    path = saved("t.txt", "plain\ndéjà", "cp1252")
    with assuming_encoding("cp1252"):
        assert read_texts(path) == ["plain", "déjà"]
    with pytest.raises(InputError, match=r"stops being valid UTF-8.*--encoding"):
        read_texts(path)


@pytest.mark.parametrize(
    ("encoding", "message"), [("ansi?", "no encoding"), ("hex", "no encoding"), ("utf-8", "valid")]
)
def test_a_wrong_encoding_is_refused(saved, encoding, message):
    with pytest.raises(InputError, match=message), assuming_encoding(encoding):
        read_texts(saved("t.txt", "déjà", "cp1252"))

"""What is read of one message."""

import base64
import random

import pytest

from affineur.files.formats.mail import message as reader
from affineur.files.formats.mail.message import read_fields
from affineur.text.cleaning import ATTACHED_MARK, clean
from tests.mails import message

WORDS = "L’été, 5 € pour un cœur"


def fields(raw):
    found, problem = read_fields(bytes(raw))
    assert problem is None
    return found


def test_headers_are_decoded_and_the_date_can_be_sorted():
    assert fields(message(subject=f"{WORDS} " * 5 + "😡")) == {
        "id": "1@example.org",
        "date": "2027-01-04T09:30:00+01:00",
        "from": "Anaïs Roy <ana@example.org>",
        "subject": f"{WORDS} " * 5 + "😡",
        "body": "Où est mon colis ?",
    }
    assert fields(b"Date: hier\nSubject: a\n\nb")["date"] == "hier"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (b"=?utf-8?q?=C3?=\r\n =?UTF-8?Q?=A9t=C3=A9?=", "été"),  # a letter cut in two
        (b"Re: =?iso-8859-1?q?l=92=E9t=E9?= dernier", "Re: l’été dernier"),
        (b"=?x-unknown?b?w6l0w6k=?=", "été"),
        (b"=?utf-8?b?A?=", "=?utf-8?b?A?="),
        (WORDS.encode(), WORDS),
        (WORDS.encode("cp1252"), WORDS),
        ("déjà =?utf-8?q?pay=C3=A9?=".encode(), "déjà payé"),
    ],
)
def test_subjects_as_programs_really_write_them(written, read):
    assert fields(b"Subject: " + written + b"\r\n\r\nx")["subject"] == read


@pytest.mark.parametrize("declared", ["utf-8", "ISO-8859-1", "windows-1252", "us-ascii", "x-unknown", "base64", ""])
@pytest.mark.parametrize("real", ["utf-8", "cp1252"])
def test_a_wrong_or_unknown_charset_keeps_the_accents(declared, real):
    assert fields(f'Content-Type: text/plain; charset="{declared}"\n\n{WORDS}'.encode(real))["body"] == WORDS


@pytest.mark.parametrize(("charset", "text"), [("iso-8859-15", "5 € cœur"), ("koi8-r", "Где"), ("iso-2022-jp", "荷物")])
def test_other_charsets_are_believed(charset, text):
    assert fields(f"Content-Type: text/plain; charset={charset}\n\n{text}".encode(charset))["body"] == text


def test_one_bad_byte_does_not_garble_utf_8():
    assert fields(b"Subject: a\n\n" + "été".encode() + b"\xff")["body"] == "été\ufffd"


def test_the_plain_part_is_preferred_unless_it_is_blank():
    assert fields(message(body="Colis perdu", html="<p>Colis perdu</p>"))["body"] == "Colis perdu"
    assert fields(message(body=" \n", html="<p>Colis perdu</p>"))["body"] == "<p>Colis perdu</p>"


@pytest.mark.parametrize(
    ("parameters", "first"), [("", "Mon colis est perdu."), ("; DelSp=Yes", "Mon colisest perdu.")]
)
def test_flowed_lines_are_joined_but_not_across_quotes_or_a_signature(parameters, first):
    lines = ["Mon colis ", "est perdu.", " From here", "> un ", ">> deux", "fin ", "-- ", "Ana"]
    raw = f"Content-Type: text/plain; format=flowed{parameters}\r\n\r\n" + "\r\n".join(lines)
    expected = [first, "From here", "> un", ">> deux", "fin", "--", "Ana"]
    body = fields(raw.encode())["body"]
    assert [line.rstrip() for line in body.split("\n")] == expected
    assert "\n-- \n" in body


def test_attachments_are_left_out_and_the_text_around_them_is_kept():
    mail = message(body="Voici la photo :")
    mail.add_attachment(b"\x89PNG", maintype="image", subtype="png", disposition="inline")
    mail.add_attachment("Il est cassé.", disposition="inline")
    mail.add_attachment("journal", filename="log.txt")
    mail.add_attachment("journal", filename="shown.txt", disposition="inline")
    assert fields(mail)["body"] == "Voici la photo :\n\nIl est cassé."


@pytest.mark.parametrize("way", ["message", "file", "base64"])
def test_a_message_forwarded_as_an_attachment_is_read(way):
    request = message("Facture", "Je suis débitée deux fois.")
    request.add_attachment(b"%PDF", maintype="application", subtype="pdf", filename="f.pdf")
    mail = message("TR: Facture", "Pour vous.")
    if way == "file":
        mail.add_attachment(bytes(request), maintype="application", subtype="octet-stream", filename="Facture.EML")
    elif way == "base64":
        mail.add_attachment(bytes(request), maintype="application", subtype="x")
    else:
        mail.add_attachment(request)
    body = fields(bytes(mail).replace(b"application/x", b"message/rfc822"))["body"]
    assert body.startswith(f"Pour vous.\n\n{ATTACHED_MARK}\nFrom: Anaïs Roy")
    assert body.endswith("Subject: Facture\n\nJe suis débitée deux fois.")


@pytest.mark.parametrize("outer", ["plain", "html"])
@pytest.mark.parametrize("inner", ["plain", "html"])
def test_cleaning_finds_a_forwarded_request_in_any_mix_of_html_and_plain_text(outer, inner):
    def written(subject, text, kind):
        mail = message(subject)
        html = f"<html><body><p>{text.replace('<', '&lt;')}</p><p>Cordialement,<br>Jean</p></body></html>"
        mail.set_content(html if kind == "html" else f"{text}\n\nCordialement,\nJean", subtype=kind)
        return mail

    mail = written("TR: Facture", "Pour vous.", outer)
    mail.add_attachment(written("Facture", "Je suis débitée deux fois, de < 5 €.", inner))
    cleaned = clean(fields(mail)["body"])
    assert cleaned.endswith("Je suis débitée deux fois, de < 5 €.")
    assert "example.org" not in cleaned


def test_old_line_ends_and_nul_characters_do_not_reach_the_text():
    assert fields(b"Subject: a\r\run\rdeux\0")["body"] == "un\ndeux"


def test_the_message_that_a_bounce_returns_is_not_a_request():
    mail = message("Undelivered", "No such user.")
    mail.add_attachment(message(body="Votre remboursement est parti."))
    assert fields(bytes(mail).replace(b"multipart/mixed", b"multipart/report"))["body"] == "No such user."


def test_a_stray_line_does_not_turn_the_other_headers_into_the_body():
    found = fields(b"From: a@example.org\nbroken line\nSubject: Colis\n\nPerdu.\nSuite\nNote: vite")
    assert (found["subject"], found["body"]) == ("Colis", "Perdu.\nSuite\nNote: vite")


@pytest.mark.parametrize(
    ("raw", "problem"),
    [
        (b" \r\n", "is empty"),
        (b"Bonjour, ceci est une lettre.", "has no mail headers"),
        (b"Subject: a\nContent-Type: multipart/mixed; boundary=b\n\nQUJD", "is damaged"),
        (b"Subject: a\nContent-Type: application/pkcs7-mime\n\nQUJD", "is encrypted"),
        (b"Content-Type: message/rfc822\n\n" * 1200, "is damaged"),
    ],
    ids=range(5),
)
def test_a_message_that_cannot_be_read_says_why(raw, problem):
    assert problem in read_fields(raw)[1]


def test_a_message_past_the_limit_keeps_its_headers(monkeypatch):
    monkeypatch.setattr(reader, "MAX_BYTES", 1 << 20)
    found, problem = read_fields(b"Subject: Colis\n\n" + base64.encodebytes(bytes(1 << 20)))
    assert (found["subject"], problem) == ("Colis", "the message is over 1 MiB")


def test_any_damage_gives_a_body_or_a_problem():
    mail = message(html="<p>é</p>")
    mail.add_attachment(message("Été"))
    mail.set_boundary("outer")
    mail.get_payload(0).set_boundary("inner")
    pieces = [b"", b"\n", b"\0", b"\xff", b"=?", b'"', b";", b"*0*=", b"*=x''%", b"\n\n", b"--outer\n", b"--inner--\n"]
    whole = bytes(mail)
    draw = random.Random(0)
    for _ in range(300):
        raw = whole
        for _ in range(3):
            at = draw.randrange(len(raw))
            raw = raw[:at] + draw.choice(pieces) + raw[at + draw.choice([0, 1, 30]) :]
        found, problem = read_fields(raw)
        assert ("body" in found) == (problem is None)

"""Model-written mail, as messages, mboxes and folders."""

from email.message import EmailMessage

SEPARATOR = b"From ana@example.org Mon Jan  4 09:30:00 2027\n"


def message(subject="Commande 41", body="Où est mon colis ?", *, html=None, number=1):
    mail = EmailMessage()
    mail["From"] = "Anaïs Roy <ana@example.org>"
    mail["Date"] = "Mon, 04 Jan 2027 09:30:00 +0100"
    mail["Message-ID"] = f"<{number}@example.org>"
    mail["Subject"] = subject
    mail.set_content(body)
    if html:
        mail.add_alternative(html, subtype="html")
    return mail


def mbox(*messages):
    return b"".join(SEPARATOR + bytes(each) + b"\n" for each in messages)


def folder(root, files):
    """Write messages or bytes under their relative paths, and return `root`."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(bytes(content))
    return root

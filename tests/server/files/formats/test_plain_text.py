from affineur.files import open_rows


def test_plain_text_has_a_row_for_every_line(saved):
    with open_rows(saved("t.txt", '[URGENT] Bonjour, question\r\n\r\n"a\u2028b\n')) as rows:
        assert [row.text for row in rows] == ["[URGENT] Bonjour, question", None, '"a\u2028b']

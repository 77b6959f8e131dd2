from datetime import UTC, datetime

import openpyxl
import pytest

from affineur.errors import InputError, TooLargeError
from affineur.files import open_rows, read_texts, write_rows


def test_a_workbook_is_read_as_it_is_shown(tmp_path, capsys):
    book = openpyxl.Workbook()
    book.active.append(["Rapport mensuel"])
    sheet = book.create_sheet("Tickets")
    for row in [
        ["Export"],
        [],
        ["ID", "Texte", "Classe"],
        [7, "NA", 1, "stray"],
        [],
        [8.0, "=) merci", 0],
        [9, None, 0],
    ]:
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(path := tmp_path / "t.xlsx")
    with open_rows(path) as rows:
        found = list(rows)
    assert [(row.place, row.id, row.text) for row in found] == [
        ("row 4", "007", "NA"),
        ("row 6", "8", "=) merci"),
        ("row 7", "9", None),
    ]
    assert found[0].cells["column 4"] == "stray"
    assert "only 'Tickets' is read" in capsys.readouterr().err


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    day = datetime(2027, 1, 2, 3, 4)
    row = {"text": "=1+1", "a": "007", "b": "<r>x</r>", "c": 0.5, "d": True, "e": day, "f": 10**18 + 1}
    row |= {"g": day.replace(tzinfo=UTC), "h": ["x"], "i": float("nan")}
    with write_rows(path := tmp_path / "t.xlsx", list(row)) as write:
        write(row)
    cells = openpyxl.load_workbook(path).active[2]
    assert cells[0].data_type == "s"
    expected = ["=1+1", "007", "<r>x</r>", 0.5, True, day, str(10**18 + 1), "2027-01-02T03:04:00+00:00", '["x"]', None]
    assert [cell.value for cell in cells] == expected


def test_a_text_too_long_for_excel_is_refused_rather_than_cut(tmp_path):
    with (
        pytest.raises(TooLargeError, match=r"Row 2, column 'text'.*\.csv"),
        write_rows(tmp_path / "t.xlsx", ["text"]) as write,
    ):
        write({"text": "a" * 32_768})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_a_truncated_download_is_refused(tmp_path, name):
    with write_rows(path := tmp_path / name, ["text"]) as write:
        write({"text": "un"})
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="readable"):
        read_texts(path)


@pytest.mark.parametrize(("stray", "width"), [("XFD1", 3), ("XFD4", 3), ("XFD70", 2), ("C70", 2)])
def test_a_stray_cell_costs_one_column_at_most(tmp_path, capsys, stray, width):
    book = openpyxl.Workbook()
    for row in [["id", "text"], *([number, "un"] for number in range(80))]:
        book.active.append(row)
    book.active[stray] = "à voir"
    book.save(path := tmp_path / "t.xlsx")
    with open_rows(path) as rows:
        found = list(rows)
    assert [(row.text, len(row.cells)) for row in found] == [("un", width)] * 80
    kept = "à voir" in [*rows.names, *found[2].cells.values()]
    assert kept != (f"the first at {stray}" in capsys.readouterr().err)

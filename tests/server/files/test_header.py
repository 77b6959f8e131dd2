import csv
import json
import re

import openpyxl
import pytest

from affineur.errors import InputError
from affineur.files import read_examples, read_texts
from affineur.types import Columns

TEXTS = ["Mon colis est perdu.", "Bonjour, on m'a pris 12,50 € de trop", "Merci"]


@pytest.fixture(params=["xlsx", "csv", "tsv", "txt", "json", "jsonl"])
def table(request, tmp_path):
    def save(rows):
        path = tmp_path / f"t.{request.param}"
        if request.param == "xlsx":
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append(row)
            book.save(path)
        elif request.param.startswith("json"):
            path.write_text(json.dumps(rows) if request.param == "json" else "\n".join(map(json.dumps, rows)))
        else:
            with path.open("w", newline="") as file:
                csv.writer(file, delimiter="," if request.param == "csv" else "\t").writerows(rows)
        return path

    return save


def test_a_column_of_sentences_is_read_from_its_first_row(table):
    assert read_texts(table([[text] for text in TEXTS])) == TEXTS


@pytest.mark.parametrize("labels", [["a", "b", "c"], ["", "b", "c"], ["question", "b", "question"]])
def test_the_errors_advice_reads_every_row(table, labels):
    path = table(list(zip(labels, TEXTS, strict=True)))
    with pytest.raises(InputError, match="no known header") as caught:
        read_texts(path)
    advice = re.search(r"--text-column '(.*?)'", str(caught.value))[1]
    assert read_texts(path, Columns((advice,))) == TEXTS
    examples = read_examples(path, Columns((advice,), label="column 1"))
    assert examples.labels == [(label,) for label in labels if label]


@pytest.mark.parametrize("heading", ["Décrivez votre problème.", "?", "Que " * 60 + "?"], ids=len)
def test_a_heading_that_is_named_is_no_row(table, heading):
    path = table([["Horodateur", heading], *(["lundi", text] for text in TEXTS)])
    assert read_texts(path, Columns((heading,))) == TEXTS


@pytest.mark.parametrize("texts", [TEXTS, TEXTS[1:], ["Bonjour, où est mon colis ?", "Merci, au revoir"]])
def test_unquoted_commas_stay_in_the_sentences(saved, texts):
    assert read_texts(saved("t.csv", "\n".join(texts))) == texts


def test_a_model_trained_without_a_header_is_not_fed_an_index(saved):
    assert read_texts(saved("t.csv", ",text\n0,un\n"), remembered=Columns(("column 1",))) == ["un"]

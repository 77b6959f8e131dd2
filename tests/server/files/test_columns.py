import pytest

from affineur.errors import InputError
from affineur.files import open_rows, read_examples, read_texts
from affineur.types import Columns

MAIL = "Objet,Corps, CATEGORIE ,équipe\nPanne,Rien ne va,bug,n1\n,Sans objet,autre,n2\n"
JOINED = Columns(("Objet", "Corps"))


def test_obvious_columns_are_found_and_announced(saved, capsys):
    assert read_examples(saved("t.csv", MAIL)).columns == Columns(("Corps",), label="CATEGORIE")
    assert "the text is read from the column 'Corps'" in capsys.readouterr().err


@pytest.mark.parametrize("header", ["foo,bar", "text,bar", "message,description"])
def test_otherwise_the_error_lists_the_columns_and_the_options(saved, header):
    with pytest.raises(InputError) as caught:
        read_examples(saved("t.csv", f"{header}\na,b\n"))
    assert all(word in str(caught.value) for word in [*header.split(","), "--text-column", "--label-column"])


def test_what_is_asked_wins_and_must_exist(saved):
    path = saved("t.csv", MAIL)
    examples = read_examples(path, Columns(("objet",), label="Equipe"), remembered=JOINED)
    assert (examples.texts, examples.labels, examples.columns.label) == (["Panne"], [("n1",)], "équipe")
    with pytest.raises(InputError, match=r"no column 'absent'.*--text-column"):
        read_texts(path, Columns(("absent",)))


def test_remembered_columns_are_joined_again(saved):
    assert read_texts(saved("t.csv", MAIL), remembered=JOINED) == ["Panne\nRien ne va", "Sans objet"]


def test_one_remembered_column_gives_way_to_an_obvious_one(saved):
    remembered = Columns(("Corps",), label="équipe")
    assert read_examples(saved("t.csv", "text,label\na,b"), remembered=remembered).columns == Columns(
        ("text",), None, "label"
    )


@pytest.mark.parametrize("header", ["text", "Corps"])
def test_a_model_trained_on_joined_columns_is_not_fed_something_else(saved, header):
    with pytest.raises(InputError, match=r"trained on 'Objet', 'Corps'.*--text-column"):
        read_texts(saved("t.csv", f"{header}\na\n"), remembered=JOINED)


def test_pairs_go_only_to_a_model_that_takes_them(saved):
    path = saved("t.csv", "text,text_pair\na,b\nc,\n")
    assert read_texts(path) == read_texts(path, remembered=Columns(("q",), "r")) == [("a", "b"), "c"]
    assert read_texts(path, remembered=Columns(("text",))) == ["a", "c"]
    with pytest.raises(InputError, match="--pair-column"):
        read_texts(saved("t.csv", "text\na\n"), remembered=Columns(("q",), "r"))


@pytest.mark.parametrize("columns", ["predicted_label,a,b,c", "label,probability,margin,top"])
def test_predictions_are_not_obvious_labels(saved, columns):
    with pytest.raises(InputError, match="no obvious label"):
        read_examples(saved("t.csv", f"text,{columns}\nun,a,1,1,false\n"))


@pytest.mark.parametrize(
    "header",
    [
        "Summary,Issue key,Issue id,Description",
        "Summary,Work item key,Ticket id,Description",
        "Résumé,Clé de ticket,ID de ticket,Description",
        "Zusammenfassung,Vorgangsschlüssel,Vorgangs-ID,Beschreibung",
        "Resumen,Clave de incidencia,ID de la incidencia,Descripción",
        "Resumo,Chave da item,ID da item,Descrição",
    ],
)
def test_jiras_key_and_description_are_found_in_its_languages(saved, header):
    with open_rows(saved("t.csv", f"{header}\nColis,SAV-1,10001,Il est perdu.\n")) as rows:
        assert [(row.id, row.text) for row in rows] == [("SAV-1", "Il est perdu.")]

import pytest

from affineur.errors import InputError
from affineur.files import read_texts
from affineur.types import Columns
from tests import support


def test_one_column_is_not_taken_for_both_halves_of_a_pair(tmp_path):
    file = support.write_csv(tmp_path / "t.csv", [("Mon colis est perdu", 1)], ["corps", "id"])
    with pytest.raises(InputError, match="only the second text"):
        read_texts(file, remembered=Columns(("objet",), "corps"))

import pytest

from affineur.files.class_order import class_names
from affineur.types import Columns, Examples


@pytest.mark.parametrize("spelling", ["{}", "{}.0", "LABEL_{}"])
def test_numbered_classes_are_in_the_order_of_their_numbers(spelling):
    labels = [(spelling.format(number),) for number in (10, 2, 0, 1)] + [("autre",)]
    expected = [*map(spelling.format, (0, 1, 2, 10)), "autre"]
    assert class_names(Examples(list("abcde"), labels, Columns())) == expected

from tests import support
from tests.docs.test_python_page import EXAMPLE


def test_the_page_s_examples_print_what_it_shows(capsys):
    examples = EXAMPLE.findall((support.ROOT / "docs" / "cleaning.md").read_text())
    assert examples
    names = {}
    for code, shown in examples:
        exec(code, names)
        assert capsys.readouterr().out == shown

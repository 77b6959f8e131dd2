"""What holds of any text. AFFINEUR_TEST_EXAMPLES sets how many each test draws, and makes them new at each run."""

import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from affineur.text.cleaning import RULES_VERSION, clean, cleaned
from affineur.text.cleaning.mail import MAX_FORWARDS, MAX_LINES
from affineur.text.validation import text_problem
from tests.server.text.cleaning.examples import CLOSINGS, CONTENT, HISTORIES, OPENINGS, REQUEST

EXAMPLES = os.environ.get("AFFINEUR_TEST_EXAMPLES")
seeded = settings(max_examples=int(EXAMPLES or 100), derandomize=not EXAMPLES, deadline=None, database=None)

SCRAPS = [
    "\n",
    "\r",
    " ",
    ">",
    "<",
    "<p>",
    "</p>",
    "<br>",
    "<!--",
    "<style>",
    "&#xD800;",
    "&nbsp;",
    "\u200b",
    "Re:",
    "\0",
]
scraps = st.sampled_from(SCRAPS) | st.sampled_from(OPENINGS + CLOSINGS + HISTORIES + CONTENT) | st.text(max_size=5)
mails = st.tuples(
    st.lists(st.sampled_from(OPENINGS), max_size=1),
    st.lists(st.sampled_from(CLOSINGS), max_size=3),
    st.lists(st.sampled_from(HISTORIES), max_size=2),
    st.sampled_from(["\n", "\n\n", "\r\n\r\n"]),
).map(lambda parts: parts[3].join([*parts[0], REQUEST, *parts[1], *parts[2]]))


@seeded
@given(st.lists(scraps, max_size=12).map("".join))
def test_a_readable_text_stays_readable(text):
    assert text_problem(clean(text)) == text_problem(text)


@seeded
@given(st.text(st.characters(exclude_characters="\r\n<")))
def test_a_plain_line_is_returned_as_it_is(text):
    assert clean(text) is text


@seeded
@given(mails)
def test_any_mix_of_dressing_leaves_the_request_and_is_cleaned_once_for_all(mail):
    once = clean(mail)
    assert once.startswith(REQUEST)
    assert "remboursement" not in once
    assert clean(once) == once


@pytest.mark.parametrize("text", ["Bonjour, a < b <3 ", "Merci !\n", "<p></p>", "Bonjour,\nCordialement", "--\n--"])
def test_a_lone_line_or_mere_dressing_is_kept(text):
    assert clean(text) == text


def test_nothing_is_lost_past_the_limits():
    assert clean("ligne\n" * 2 * MAX_LINES + REQUEST).count("\n") == 2 * MAX_LINES
    forward = "----- Message transféré -----\nDe : Léa\nObjet : Panne\n\nFYI\n"
    assert clean(forward * 2 * MAX_FORWARDS + REQUEST).endswith(REQUEST)


def test_version_zero_cleans_nothing_and_a_pair_is_cleaned_by_halves():
    mail = f"Bonjour,\n{REQUEST}"
    assert cleaned(mail, 0) == mail
    assert cleaned(mail, RULES_VERSION) == REQUEST
    assert cleaned((mail, ""), RULES_VERSION) == (REQUEST, "")


def test_cleaning_does_not_load_the_engine():
    code = "import affineur, sys; affineur.clean('a\\nb'); print('onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"

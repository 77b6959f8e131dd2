import html
import re
from random import Random

import pytest

from affineur_bench.mail.dressing import KINDS, dress

REQUEST = "Le lot <b> & {{name}} coûte 5 €, c'est normal ?"
OTHERS = ["Zéphyr est un autre sujet."]


def mails(kind):
    random = Random(0)
    return [dress(REQUEST, kind, OTHERS, random) for _ in range(200)]


@pytest.mark.parametrize("kind", KINDS)
def test_every_mail_holds_the_request_once_and_no_unfilled_slot(kind):
    written = html.escape(REQUEST, quote=False) if "HTML" in kind else REQUEST
    for mail in mails(kind):
        assert mail.count(written) == 1
        assert mail != written
        assert not re.search(r"\{\{|\\n", mail.replace(written, ""))


@pytest.mark.parametrize("kind", KINDS)
def test_dressing_is_varied_and_repeats_with_its_seed(kind):
    dressed = mails(kind)
    assert len(set(dressed)) >= 15
    assert dressed == mails(kind)


def test_a_forward_holds_no_other_request_but_a_reply_may_quote_one():
    assert not any("Zéphyr" in mail for mail in mails("forwarded request"))
    assert any("Zéphyr" in mail for mail in mails("quoted reply"))

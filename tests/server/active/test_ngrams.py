import numpy as np

from affineur.active.ngrams import BUCKETS, MAX_CHARACTERS, hash_ngrams
from affineur.text.cleaning import RULES_VERSION


def buckets(text, cleaning=0):
    return np.flatnonzero(np.unpackbits(hash_ngrams([text], cleaning))).tolist()


def test_the_buckets_never_change_since_queues_store_them():
    assert buckets("ok") == [1105, 2977, 3019, 3214, 4548, 5967]


def test_case_and_the_order_of_words_do_not_count():
    assert buckets("Colis  PERDU\n") == buckets("perdu colis") == sorted({*buckets("colis"), *buckets("perdu")})


def test_only_the_start_of_a_text_or_of_each_half_is_read():
    long = "colis " * MAX_CHARACTERS
    assert buckets(f"{long} facture") == buckets(long)
    assert set(buckets("facture")) <= set(buckets((long, "facture")))


def test_an_e_mail_is_read_as_the_model_reads_it():
    mail = "Mon colis est perdu.\n\n-- \nAnaïs Roy"
    assert buckets(mail, RULES_VERSION) == buckets("Mon colis est perdu.") != buckets(mail)


def test_each_text_gets_its_own_row_however_many_there_are():
    texts = ["", *map(str, range(600))]
    ngrams = hash_ngrams(texts, 0)
    assert not ngrams[0].any()
    np.testing.assert_array_equal(ngrams[500:], hash_ngrams(texts[500:], 0))
    assert hash_ngrams([], 0).shape == (0, BUCKETS // 8)

"""Any text gets transformers' tokens, at a bounded cost.

AFFINEUR_TEST_EXAMPLES sets how many texts each tokenizer gets, and draws a fresh seed.
"""

import os
import random
import string
from functools import cache

import numpy as np
import pytest
import tokenizers
import transformers
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from affineur.engine.tokenizer import GROUP_CHARACTERS, TextEncoder
from affineur.types import halves
from affineur_export.checkpoint.tokenizer import engine_tokenizer, moses_settings, structural_tokens
from tests import support, vocabularies

KINDS = {
    "unigram": vocabularies.sentence_piece,
    "word piece": lambda _: vocabularies.word_piece(transformers.BertTokenizer, lower_case=True),
    "byte-level": lambda _: vocabularies.trained(transformers.RobertaTokenizer()),
    "moses": vocabularies.flaubert,
}
ALPHABETS = [
    " ",
    " \t\r\n\u00a0\u202f\u3000",
    "\0\x01\x1f\x7f\x85\u200b\u200c\u00ad\ufeff\ufffd",  # most normalise to nothing
    " \u200c\u00a0",
    "\u0301\u0316\u0327\ufe0f",
    "\ufdfa\ufb01\u3300\u0130…",  # these expand
    "我的包裹在哪里，。",
    "😡👍🏽\u200d\U0010ffff",
    string.ascii_letters,
    "=-.\"'",
]
MOST_CHARACTERS = 200_000  # that one half may give the library, whatever its size


class Counting:
    """A backend that notes how many characters each call gives it."""

    def __init__(self, backend):
        vars(self).update(backend=backend, calls=[])

    def __getattr__(self, name):
        return getattr(self.backend, name)

    def __setattr__(self, name, value):
        setattr(self.backend, name, value)

    def encode_batch_fast(self, texts, **options):
        self.calls.append(sum(len(half) for text in texts for half in halves(text)))
        encodings = self.backend.encode_batch_fast(texts, **options)
        assert not any(encoding.overflowing for encoding in encodings)
        return encodings


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Return a function that gives transformers' tokenizer, the engine's, and the latter's calls to the library."""

    @cache
    def tokenizer_of(kind):
        tokenizer = KINDS[kind](tmp_path_factory.mktemp("tokenizer"))
        return tokenizer, Counting(engine_tokenizer(tokenizer, structural_tokens(tokenizer)))

    @cache
    def encoder_of(kind, side, limit):
        tokenizer, backend = tokenizer_of(kind)
        return TextEncoder(backend, limit, side, moses_settings(tokenizer))

    def both(kind, side="right", limit=512):
        tokenizer, backend = tokenizer_of(kind)
        tokenizer.truncation_side = side
        backend.calls.clear()
        return tokenizer, encoder_of(kind, side, limit), backend.calls

    return both


def drawn(alphabet, size, seed=0):
    return "".join(random.Random(seed).choices(alphabet, k=size))


def prose(count, start=0):
    return " ".join(support.texts()[start : start + count])


sizes = st.one_of(st.integers(1, 600), st.integers(600, 9000), st.integers(9000, 40_000))
stretches = st.one_of(
    st.text(max_size=40),
    st.sampled_from(["<s>", "</s>", "<mask>", "[SEP]", "<pad>", " "]),
    st.builds(prose, st.integers(1, 200), st.integers(0, 1000)),
    st.builds(lambda unit, size: unit * (size // len(unit)), st.text(min_size=1, max_size=4), sizes),
    st.builds(lambda unit, size: unit * size, st.sampled_from("".join(ALPHABETS)), sizes),
    st.builds(drawn, st.sampled_from(ALPHABETS), sizes, st.integers(0, 99)),
)
strings = st.lists(stretches, min_size=1, max_size=5).map("".join)


def transformers_rows(tokenizer, text, limit):
    """Return what transformers gives, and whether it truncates. A second row is also right for two long halves."""
    options = {"split_special_tokens": True, "verbose": False}
    counts = [len(tokenizer(half, add_special_tokens=False, **options).input_ids) for half in halves(text)]
    truncated = sum(counts) + tokenizer.num_special_tokens_to_add(len(counts) == 2) > limit
    batch = [[half] for half in halves(text)]
    if not (tokenizer.is_fast and len(counts) == 2 and min(counts) > limit // 2 - 4):
        row = tokenizer(*batch, truncation=True, max_length=limit, return_token_type_ids=True, **options)
        return [(row.input_ids[0], row.token_type_ids[0])], truncated
    # Such a pair would take gigabytes, so the library gets halves that are cut already, the longer still the longer.
    # Which one that is cannot be known of a huge half without reading it all.
    rows = []
    for first_is_longer in [True, False] if max(map(len, text)) > 8192 else [counts[0] > counts[1]]:
        parts = [tokenizer(half, add_special_tokens=False, **options).encodings[0] for half in text]
        parts[0].truncate(limit + first_is_longer, direction=tokenizer.truncation_side)
        parts[1].truncate(limit + (not first_is_longer), direction=tokenizer.truncation_side)
        tokenizer.backend_tokenizer.enable_truncation(limit, direction=tokenizer.truncation_side)
        pair = tokenizer.backend_tokenizer.post_process(*parts)
        rows.append((pair.ids, pair.type_ids))
    return rows, truncated


def ends_in_a_huge_word(tokenizer, half, limit):
    """Say whether the kept tokens end inside a word that is past the limit: how it splits may depend on its far end."""
    if len(half) <= 8192:
        return False
    words = tokenizer(half, add_special_tokens=False, split_special_tokens=True, verbose=False).word_ids()
    if len(words) <= limit:
        return False
    return words.count(words[limit if tokenizer.truncation_side == "right" else -limit]) > limit


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("kind", ["unigram", "word piece", "byte-level"])
@settings(
    max_examples=int(os.environ.get("AFFINEUR_TEST_EXAMPLES", "20")),
    derandomize="AFFINEUR_TEST_EXAMPLES" not in os.environ,
    suppress_health_check=list(HealthCheck),
)
@given(text=strings | st.tuples(strings, strings), limit=st.sampled_from([127, 512]))
def test_any_text_gets_transformers_tokens_at_a_bounded_cost(build, kind, side, text, limit):
    tokenizer, encoder, calls = build(kind, side, limit)
    encoded = encoder.encode([text])
    assert sum(calls) <= MOST_CHARACTERS * len(halves(text))
    rows, truncated = transformers_rows(tokenizer, text, limit)
    assert encoded.truncated == [truncated]
    assert len(encoded.ids[0]) == len(rows[0][0])
    if not any(ends_in_a_huge_word(tokenizer, half, limit) for half in halves(text)):
        assert (encoded.ids[0], encoded.types[0]) in rows


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_pair_of_megabytes_has_the_same_bound(build, kind, side):
    for unit in [*ALPHABETS, support.texts(1)[0], "a" + " " * 400, "a" + "\0" * 500]:
        _, encoder, calls = build(kind, side)
        half = f"colis {unit * (1_000_000 // len(unit))} perdu"
        assert len(encoder.encode([(half, half)]).ids[0]) <= 512
        assert sum(calls) <= 2 * MOST_CHARACTERS


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("unigram", f"colis {drawn(ALPHABETS[1], 50_000)} perdu"),
        ("unigram", f"colis {drawn(ALPHABETS[6][:-2], 50_000)} perdu"),
        ("unigram", ("colis" + " " * 200) * 600),
        ("word piece", f"colis {drawn(ALPHABETS[2], 50_000)} perdu"),
        ("word piece", f"colis {drawn(string.ascii_letters + string.digits, 200_000)} perdu"),
        ("moses", f"colis {drawn(ALPHABETS[3], 50_000)} perdu \U0001fa77"),
    ],
    ids=["blanks", "unknown", "columns", "controls", "one word", "moses"],
)
def test_words_on_both_sides_of_a_long_run_are_read(build, kind, side, text):
    tokenizer, encoder, _ = build(kind, side)
    (row,), truncated = transformers_rows(tokenizer, text, 512)
    encoded = encoder.encode([text])
    assert (encoded.ids, encoded.truncated) == ([row[0]], [truncated])


def test_a_text_too_sparse_to_fill_the_model_is_flagged_as_truncated(build):
    tokenizer, encoder, _ = build("word piece")
    text = ("colis " + "\0" * 400) * 200
    encoded = encoder.encode([text])
    assert encoded.truncated == [True]
    assert encoded.ids[0][:80] == tokenizer(text).input_ids[:80]


@pytest.mark.parametrize("kind", ["word piece", "moses"])
@pytest.mark.parametrize("counts", [(300, 400), (400, 300), (300, 300), (1500, 1700), (1700, 1500), (20, 1500)])
def test_the_odd_token_of_a_pair_goes_where_transformers_puts_it(build, kind, counts):
    tokenizer, encoder, _ = build(kind)
    pair = ("colis " * counts[0], "le " * counts[1])
    assert encoder.encode([pair]).ids == [tokenizer(*pair, truncation=True, max_length=512).input_ids]


def test_a_batch_of_long_texts_is_tokenised_a_few_at_a_time(build):
    tokenizer, encoder, calls = build("word piece")
    texts = [text for at in range(12) for text in (("我" * 8000, "的" * 8000), prose(1, at))]
    encoded = encoder.encode(texts)
    assert max(calls) <= GROUP_CHARACTERS + 16_000
    assert encoded.truncated == [True, False] * 12
    assert encoded.ids[1::2] == tokenizer(texts[1::2]).input_ids


@given(st.text('."<a, M', max_size=30))
def test_the_quicker_moses_rules_give_the_same_words(build, text):
    tokenizer, encoder, _ = build("moses")
    assert encoder.encode([text]).ids == [tokenizer(text).input_ids]


@given(st.integers(1, 120), st.integers(0, 120), st.integers(1, 4), st.sampled_from(["right", "left"]))
def test_windows_are_runs_of_a_text_that_cover_it_unless_it_is_truncated(first, second, windows, side):
    words = [f"w{number}" for number in range(first + second)]
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: int(word[1:]) for word in words}, "w0"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    text = (" ".join(words[:first]), " ".join(words[first:])) if second else " ".join(words)
    encoder = TextEncoder(backend, 20, side, None)
    encoded = encoder.encode(["w0", text], windows=windows)
    segments = encoded.ids[1:]
    assert encoded.text_numbers == [0] + [1] * len(segments)
    assert len(segments) <= windows
    assert {len(ids) for ids in segments} == {min(20, len(words))}
    assert segments[0 if side == "right" else -1] == encoder.encode([text]).ids[0]
    assert all(np.count_nonzero(np.diff(ids) != 1) <= bool(second) for ids in segments)
    assert encoded.truncated[1] == (set().union(*segments) != set(range(len(words))))

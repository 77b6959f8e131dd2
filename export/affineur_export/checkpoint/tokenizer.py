"""Finding the tokenizer that a checkpoint was trained with, and converting it for the engine.

transformers builds a tokenizer from the class that the folder names, and takes little but the vocabulary from
`tokenizer.json`. The class may be wrong for that vocabulary. The file may be wrong about blanks, as in the CamemBERT
folders of transformers 5.0. So the class is used as long as it reads ordinary texts as the file does.
"""

import json
from typing import Any

from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer, TokenizersBackend
from transformers.models.auto.tokenization_auto import get_tokenizer_config
from transformers.utils import cached_file

from affineur.bundle import TOKENIZER, Moses
from affineur.console import note
from affineur.errors import ModelError
from affineur.types import Text, halves

ORDINARY_TEXTS: tuple[Text, ...] = (
    "Bonjour, j'ai commandé 2 Écrans le 14/03/2025 (réf. AB-1234) : où est mon colis ? Merci d’avance !",
    "I was charged $49.90 twice, and haven't had a REFUND from billing@example.com.",
    "L’e\u0301te\u0301 dernier… « cœur » ﬁn n°１２ ½ m² 😡 Größe",
    "طلبي لم يصل 我的包裹在哪里， Где посылка",
    ("Le colis est arrivé ouvert.", "Je voudrais un échange."),
)
"""Single spaces apart, they hold all that a normaliser or a pre-tokenizer may treat in its own way."""

BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def load_tokenizer(source: str) -> Any:
    """Return the tokenizer of the folder's class, or that of its `tokenizer.json` if the class misreads it."""
    try:
        by_class = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    except (TypeError, ValueError, AttributeError) as error:  # the class may not even take this kind of vocabulary
        from_file = None if "trust_remote_code" in str(error) else tokenizer_of_file(source)
        if from_file is None:
            raise
        return from_file
    from_file = tokenizer_of_file(source, by_class)
    if from_file is None or all(_reads_alike(by_class, from_file, text) for text in _comparison_texts(from_file)):
        return by_class
    note(f"{source} names {type(by_class).__name__}, which gives other tokens than its {TOKENIZER}. Using the file.")
    return from_file


def tokenizer_of_file(source: str, like: Any = None) -> Any:
    """Return the folder's `tokenizer.json` as a tokenizer, if it has one. `like` supplies what the file cannot say."""
    if like is not None and not like.is_fast:
        return None
    if not cached_file(source, TOKENIZER, _raise_exceptions_for_missing_entries=False):
        return None
    defaults = {} if like is None else like.special_tokens_map | {"model_input_names": like.model_input_names}
    tokenizer = TokenizersBackend.from_pretrained(source, **defaults)
    backend = tokenizer.backend_tokenizer
    _apply_settings(backend, get_tokenizer_config(source))
    if like is not None and not tokenizer.num_special_tokens_to_add():
        backend.post_processor = like.backend_tokenizer.post_processor
    return tokenizer


def _comparison_texts(tokenizer: Any) -> list[Text]:
    """Return texts on which two tokenizers of the same checkpoint must agree."""
    return [*ORDINARY_TEXTS, *own_tokens(tokenizer)]


def structural_tokens(tokenizer: Any) -> set[str]:
    """Return `<s>`, `[SEP]`, `<mask>` and the like, which are plain text in a ticket. So is `<s>NOTUSED`."""
    around_a_pair = tokenizer.convert_ids_to_tokens(tokenizer([""], [""])["input_ids"][0])
    structural = {*map(str, tokenizer.special_tokens_map.values()), *around_a_pair}
    added = {token.content for token in tokenizer.added_tokens_decoder.values()}
    return structural | {token for token in added if token.removesuffix("NOTUSED") in structural}


def own_tokens(tokenizer: Any) -> list[str]:
    """Return the other added tokens, such as `[EMAIL]`, which the model has learnt to read whole."""
    structural = structural_tokens(tokenizer)
    return [token.content for token in tokenizer.added_tokens_decoder.values() if token.content not in structural]


def engine_tokenizer(loaded: Any, plain: set[str]) -> Tokenizer:
    """Return the tokenizer for a bundle. The engine reads special tokens as plain text, so only `plain` stay so."""
    if moses_settings(loaded):
        return _flaubert_bpe(loaded, plain)
    if not loaded.is_fast:
        raise ModelError(f"{type(loaded).__name__} runs only inside transformers. Use a model with a fast tokenizer.")
    content = json.loads(loaded.backend_tokenizer.to_str()) | {"padding": None, "truncation": None}
    for token in content["added_tokens"]:
        if token["content"] not in plain:
            token["special"] = False
    return Tokenizer.from_str(json.dumps(content))


def moses_settings(tokenizer: Any) -> Moses | None:
    """Return how Moses must split words for this tokenizer, or None unless it is FlauBERT's."""
    if type(tokenizer).__name__ != "FlaubertTokenizer":
        return None
    return Moses(lowercase=tokenizer.do_lowercase, vocabulary=len(tokenizer), unknown_id=tokenizer.unk_token_id)


def _apply_settings(backend: Tokenizer, settings: dict[str, Any]) -> None:
    """Let `tokenizer_config.json` override the file where it always has, in transformers 4 as in 5."""
    if isinstance(backend.normalizer, normalizers.BertNormalizer):
        for setting in BERT_SETTINGS.keys() & settings.keys():
            setattr(backend.normalizer, BERT_SETTINGS[setting], settings[setting])
    if isinstance(backend.pre_tokenizer, pre_tokenizers.ByteLevel) and settings.get("add_prefix_space") is not None:
        backend.pre_tokenizer.add_prefix_space = settings["add_prefix_space"]


def _reads_alike(by_class: Any, from_file: Any, text: Text) -> bool:
    expected = from_file(*halves(text))
    try:
        return bool(by_class(*halves(text)) == expected)
    except Exception:  # tokenizers raises no narrower kind, as when the class's unknown token is not in the vocabulary
        return False


def _flaubert_bpe(loaded: Any, plain: set[str]) -> Tokenizer:
    """FlauBERT's merges may pass through pieces that its vocabulary lacks: those get ids past its end."""
    merges = [pair for pair in sorted(loaded.bpe_ranks, key=loaded.bpe_ranks.get) if len(pair) == 2]
    known = loaded.get_vocab()
    lacking = {piece for pair in merges for piece in (*pair, "".join(pair))} - set(known)
    vocabulary = known | {piece: number for number, piece in enumerate(sorted(lacking), len(loaded))}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token=loaded.unk_token, end_of_word_suffix="</w>"))
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in own_tokens(loaded) if token not in plain])
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.BertProcessing(
        (loaded.sep_token, loaded.sep_token_id), (loaded.bos_token, loaded.bos_token_id)
    )
    return tokenizer

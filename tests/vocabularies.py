"""Small tokenizers of every kind, made from the sample tickets."""

import json

import sentencepiece
import transformers

from tests import support


def word_piece(kind, lower_case=False):
    """Return a WordPiece tokenizer of class `kind`, which knows the sample tickets' words and letters."""
    pieces = {piece for text in support.texts(300) for piece in (*text.split(), *text, *(f"##{c}" for c in text))}
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(pieces)]
    return kind(vocab={piece: number for number, piece in enumerate(vocabulary)}, do_lower_case=lower_case)


def trained(tokenizer):
    """Return a tokenizer of the same kind, with 600 pieces learnt from the sample tickets."""
    return tokenizer.train_new_from_iterator(support.texts(300), 600)


def unigram(kind, special):
    """Return a Unigram tokenizer of class `kind`, whose vocabulary starts with the `special` tokens."""
    pieces = sorted(set(support.tiny_tokenizer().get_vocab()) - set(support.tiny_tokenizer().all_special_tokens))
    return kind(vocab=[(piece, 0.0) for piece in special] + [(piece, -5.0) for piece in pieces if "<" not in piece])


def flaubert(folder):
    """Write the files of a FlauBERT tokenizer in a folder, and return it."""
    letters = sorted(set("".join(support.texts()).replace(" ", "")))
    pieces = ["<s>", "</s>", "<pad>", "<unk>", *(f"<special{n}>" for n in range(10)), *letters]
    pieces += [f"{letter}</w>" for letter in letters] + ["le</w>", "on", "mon</w>", "colis</w>"]
    # "co", "col" and "is</w>" are steps that the vocabulary lacks.
    merges = ["l e</w>", "o n</w>", "m on</w>", "o n", "c o", "co l", "i s</w>", "col is</w>"]
    (folder / "vocab.json").write_text(json.dumps({piece: number for number, piece in enumerate(pieces)}))
    (folder / "merges.txt").write_text("".join(f"{merge} 1\n" for merge in merges))
    return transformers.FlaubertTokenizer(str(folder / "vocab.json"), str(folder / "merges.txt"))


def sentence_piece(folder):
    """A CamemBERT tokenizer as it is published: a SentencePiece model, with its table of normalisations."""
    with (folder / "sentencepiece.bpe.model").open("wb") as model:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(support.texts(300)), model_writer=model, vocab_size=400, num_threads=1, minloglevel=2
        )
    return transformers.CamembertTokenizer.from_pretrained(folder)

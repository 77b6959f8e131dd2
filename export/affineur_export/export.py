"""A checkpoint -> a verified, calibrated bundle."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from affineur.bundle import PROBES, Bundle, Manifest, Source, bundle_files, read_bundle, seal
from affineur.bundle.replacing import replacing_folder
from affineur.console import plural
from affineur.errors import InputError
from affineur.evaluation.held_out import calibration_for, read_labelled, source_of, unseen
from affineur.files import read_texts
from affineur.types import DEFAULT_TARGET_ERROR, Columns, Examples, Text, duplicate_key
from affineur_export.checkpoint.description import describe, write_tokenizer
from affineur_export.checkpoint.history import provenance, replaced_lineage
from affineur_export.checkpoint.loading import Checkpoint, load_classifier, load_encoder
from affineur_export.checkpoint.onnx_folder import OnnxCheckpoint, exported_graph, load_onnx
from affineur_export.distill.fit import add_exits
from affineur_export.distill.perturb import perturb
from affineur_export.graph.encoder import is_bert_shaped
from affineur_export.verify.budget import Reference
from affineur_export.verify.parity import ParityCheck, open_classifier
from affineur_export.verify.precision import (
    MIN_INT8_TEXTS,
    PrecisionChoice,
    write_packed_variant,
    write_padded_variant,
)
from affineur_export.verify.tokens import require_same_tokens

MIN_PARITY_TEXTS = 400  # so that 99.5 % means something
MAX_PARITY_TEXTS = 3000
AWKWARD_TEXTS: tuple[Text, ...] = (
    *PROBES,
    "Quoi\u00a0? L’e\u0301te\u0301 dernier… 😡 <s>barré</s> <pad> <unk>NOTUSED",
    ("Le colis est arrivé ouvert.", "Je voudrais un échange, s’il vous plaît."),
    "Cela fait trois semaines que j’attends une réponse. " * 80,
)
"""Checked on every export, whatever texts the user has."""


@dataclass(frozen=True)
class Options:
    """How to export. docs/export.md says how many texts each step needs.

    Attributes:
        data: Labelled texts that training never saw. They check the graphs, certify the exits and calibrate.
        texts: Texts with or without labels. They fit int8 and the exits.
        columns: Where the texts and the labels are in those files.
        labels: The classes' names, in order, in place of the checkpoint's.
        precision: "auto" keeps the faster of int8 and fp32, among those that pass the parity check.
        exits: Whether to add early exits, given enough texts.
        target_error: The share of the answers without `needs_review` that may be wrong.
        portable: Whether to write a plain padded graph, for other runtimes.
        headless: Whether to keep the encoder alone.
        parent: The bundle that the new one is to replace, if that is not the one in `out`.
    """

    data: Path | Examples | None = None
    texts: Path | list[Text] | None = None
    columns: Columns = Columns()
    labels: Sequence[str] | None = None
    precision: PrecisionChoice = "auto"
    exits: bool = True
    target_error: float = DEFAULT_TARGET_ERROR
    portable: bool = False
    headless: bool = False
    parent: Bundle | None = None


@dataclass(frozen=True)
class _ExportData:
    """The user's texts, each on one side."""

    held_out: Examples  # the rows of --data that check and calibrate: distinct and unseen
    left_out: int  # its other rows
    source: Source | None  # the file that holds those rows, or some of them
    texts: list[Text]  # the texts that only fit; none of them is held out


def export(source: str, out: Path, options: Options | None = None) -> Bundle:
    """Turn the checkpoint at `source`, a folder or a Hub id, into a bundle at `out`, and return it.

    Raise a `ModelError` if no variant gives the checkpoint's answers. Whatever fails, `out` stays as it was.
    """
    options = options or Options()
    with replacing_folder(out, bundle_files) as folder:
        checkpoint = _load(source, options)
        draft = Bundle(folder, _manifest(source, checkpoint, out, options))
        write_tokenizer(checkpoint, folder)
        data = _read_data(draft.manifest, options)
        decisions = []
        if data.left_out:
            decisions.append(
                f"Left out {plural(data.left_out, 'row')} of --data, as copies of other rows or of training texts."
            )

        packed = draft.manifest.route == "packed"
        int8_texts, parity_rows = _set_aside_for_int8(data) if packed else (data.texts, data.held_out)
        parity = _parity_check(checkpoint, draft, parity_rows, int8_texts)
        require_same_tokens(source, checkpoint, draft, parity.texts)
        if packed:
            trial = write_packed_variant(parity, checkpoint, options.precision, decisions, texts=int8_texts)
        else:
            trial = write_padded_variant(parity, checkpoint, options.precision, decisions, portable=options.portable)

        if options.exits and options.texts:
            bundle, outputs = add_exits(trial, parity, checkpoint, data.texts, decisions)
        else:
            bundle, outputs = trial.bundle, trial.outputs

        with open_classifier(bundle) as classifier:
            measured = {
                "checks": parity.reference.compare(outputs).model_copy(update={"decisions": decisions}),
                "calibration": calibration_for(classifier, data.held_out, options.target_error, data.source),
                "probes": classifier.model.probe().tolist(),
            }
            seal(bundle.with_variant(classifier.model.variant.model_copy(update=measured)))
    return read_bundle(out)


def _load(source: str, options: Options) -> Checkpoint:
    graph = exported_graph(Path(source))
    if graph is None:
        return load_encoder(source) if options.headless else load_classifier(source)
    if options.headless or options.portable:
        raise InputError(f"{source} holds an ONNX graph only. --portable and --no-head need the PyTorch checkpoint.")
    return load_onnx(graph)


def _manifest(source: str, checkpoint: Checkpoint, out: Path, options: Options) -> Manifest:
    """Return the new bundle's manifest, with no variant yet."""
    padded = options.portable or isinstance(checkpoint, OnnxCheckpoint) or not is_bert_shaped(checkpoint.config)
    manifest = describe(checkpoint, "padded" if padded else "packed", options.labels, options.headless)
    draft = Bundle(out, manifest)
    inherited = options.parent.lineage if options.parent else replaced_lineage(draft)
    return manifest.model_copy(update={"provenance": provenance(source, checkpoint, draft.task, inherited)})


def _read_data(manifest: Manifest, options: Options) -> _ExportData:
    if options.data and options.headless:
        raise InputError("A bundle with no head cannot be calibrated. Give the file as --texts, not --data.")
    source: Source | None
    if isinstance(options.data, Path):
        given = read_labelled(options.data, options.columns, manifest)
        source = source_of(options.data, given)
    else:
        given = options.data or Examples([], [], manifest.columns)
        source = options.parent.variant("cpu").calibration.source if options.parent else None
    held_out = unseen(given, manifest.provenance.learnt)
    if given.texts and not held_out.texts:
        raise InputError(
            "The model was trained on every text of --data. Give labelled texts that it has not seen, "
            "such as the held_out.jsonl that `affineur train` wrote."
        )
    texts = options.texts or []
    if isinstance(texts, Path):
        texts = read_texts(texts, options.columns, remembered=manifest.columns)
    held_out_keys = set(map(duplicate_key, held_out.texts))
    return _ExportData(
        held_out=held_out,
        left_out=len(given.texts) - len(held_out.texts),
        source=source,
        texts=[text for text in dict.fromkeys(texts) if duplicate_key(text) not in held_out_keys],
    )


def _set_aside_for_int8(data: _ExportData) -> tuple[list[Text], Examples]:
    """Return the texts that fit int8, and the rows that check it. If `--texts` has too few, `--data` lends a third."""
    held_out = data.held_out
    missing = MIN_INT8_TEXTS - len(data.texts)
    if missing <= 0:
        return data.texts, held_out
    if missing > len(held_out.texts):  # too few even together, so int8 will not be tried
        return data.texts + held_out.texts, held_out
    rows = np.random.default_rng(0).permutation(len(held_out.texts)).tolist()
    lent = max(missing, len(rows) // 3)
    return data.texts + held_out.subset(rows[:lent]).texts, held_out.subset(rows[lent:])


def _parity_check(checkpoint: Checkpoint, draft: Bundle, labelled: Examples, other_texts: list[Text]) -> ParityCheck:
    """Check on the labelled rows. If they are few, add perturbed texts: the model may know the others by heart."""
    rng = np.random.default_rng(0)
    sample = labelled.subset(rng.permutation(len(labelled.texts))[:MAX_PARITY_TEXTS].tolist())
    unaltered = other_texts + sample.texts
    perturbed = []
    if len(unaltered) >= MIN_INT8_TEXTS:
        perturbed = perturb(unaltered, max(0, MIN_PARITY_TEXTS - len(sample.texts)), rng)
    texts = [checkpoint.reference.checkable(text) for text in (*sample.texts, *perturbed, *AWKWARD_TEXTS)]
    logits = checkpoint.predict(texts)
    if logits.shape[1] == 1:  # the logit of a yes, against 0 for a no
        logits = np.pad(logits, ((0, 0), (1, 0)))
    return ParityCheck(draft, texts, Reference(draft.task, logits, draft.task.encode(sample.labels)))

"""A checkpoint -> a verified, calibrated bundle."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from affineur.bundle import PROBES, Bundle, Manifest, Source, bundle_files, read_bundle, seal
from affineur.bundle.replacing import replacing_folder
from affineur.errors import InputError
from affineur.evaluation.held_out import calibration_for, read_labelled, source_of, unseen
from affineur.files import read_texts
from affineur.types import DEFAULT_TARGET_ERROR, Columns, Examples, Precision, Text, duplicate_key
from affineur_export.checkpoint.description import describe, write_tokenizer
from affineur_export.checkpoint.history import provenance, replaced_lineage
from affineur_export.checkpoint.loading import Checkpoint, load_classifier, load_encoder
from affineur_export.checkpoint.onnx_folder import OnnxCheckpoint, exported_graph, load_onnx
from affineur_export.distill.fit import add_exits
from affineur_export.distill.perturb import perturb
from affineur_export.graph.encoder import is_bert_shaped, read_encoder
from affineur_export.graph.packed import write_stages
from affineur_export.graph.padded import write_general
from affineur_export.verify.budget import Reference
from affineur_export.verify.precision import Gate, Trial, choose_int8, open_classifier
from affineur_export.verify.tokens import require_same_tokens

MIN_INT8_TEXTS = 100  # to fit its scales
MIN_GATE_TEXTS = 400  # so that 99.5 % means something
MAX_GATE_TEXTS = 3000
AWKWARD_TEXTS: tuple[Text, ...] = (
    *PROBES,
    "Quoi\u00a0? L’e\u0301te\u0301 dernier… 😡 <s>barré</s> <pad> <unk>NOTUSED",
    ("Le colis est arrivé ouvert.", "Je voudrais un échange, s’il vous plaît."),
    "Cela fait trois semaines que j’attends une réponse. " * 80,
)
"""Checked on every export, whatever texts the user has."""


@dataclass(frozen=True)
class Options:
    data: Path | Examples | None = None  # labelled, and unseen in training
    texts: Path | list[Text] | None = None
    columns: Columns = Columns()
    labels: Sequence[str] | None = None
    precision: Precision | Literal["auto"] = "auto"
    exits: bool = True
    target_error: float = DEFAULT_TARGET_ERROR
    portable: bool = False  # a plain graph, for other runtimes
    headless: bool = False  # keep the encoder alone
    parent: Bundle | None = None  # the bundle that it is to replace, if that is not the one in `out`


@dataclass(frozen=True)
class Inputs:
    given: Examples  # --data, as it is
    source: Source | None  # the file that holds its rows, or some of them
    data: Examples  # the rows that check and calibrate: distinct and unseen
    texts: list[Text]  # the texts that only fit; none of them is in `data`


def export(source: str, out: Path, options: Options | None = None) -> Bundle:
    """Write a bundle to `out`, unless it departs from the checkpoint: then nothing is written."""
    options = options or Options()
    with replacing_folder(out, bundle_files) as folder:
        checkpoint = _load(source, options)
        packed = is_bert_shaped(checkpoint.config) and not (options.portable or isinstance(checkpoint, OnnxCheckpoint))
        manifest = describe(checkpoint, "packed" if packed else "padded", options.labels, options.headless)
        inherited = options.parent.lineage if options.parent else replaced_lineage(out, manifest)
        manifest = manifest.model_copy(update={"provenance": provenance(source, checkpoint, manifest, inherited)})
        draft = Bundle(folder, manifest)
        write_tokenizer(checkpoint, folder)
        inputs = _read_inputs(manifest, options)
        data, texts, decisions = inputs.data, inputs.texts, []
        if dropped := len(inputs.given.texts) - len(data.texts):
            decisions.append(f"Left out {dropped:,} rows of --data that repeat another row or a training text.")
        scaling, checked = _set_aside(texts, data) if packed else (texts, data)
        gate = _gate(checkpoint, draft, checked, scaling)
        require_same_tokens(source, checkpoint, draft, gate.texts)
        trial = _choose_precision(gate, checkpoint, scaling, options, decisions)
        bundle, outputs = trial.bundle, trial.outputs
        if options.exits and options.texts:
            bundle, outputs = add_exits(trial, gate, checkpoint, texts, decisions)
        checks = gate.reference.compare(outputs).model_copy(update={"decisions": decisions})
        with open_classifier(bundle) as classifier:
            calibration = calibration_for(classifier, data, options.target_error, inputs.source)
            finished = {"calibration": calibration, "probes": classifier.model.probe().tolist(), "checks": checks}
            seal(bundle.with_variant(classifier.model.variant.model_copy(update=finished)))
    return read_bundle(out)


def _load(source: str, options: Options) -> Checkpoint:
    if not (graph := exported_graph(Path(source))):
        return load_encoder(source) if options.headless else load_classifier(source)
    if options.headless or options.portable:
        raise InputError(f"{source} holds an ONNX graph only. --portable and --no-head need the PyTorch checkpoint.")
    return load_onnx(graph)


def _read_inputs(manifest: Manifest, options: Options) -> Inputs:
    if options.data and options.headless:
        raise InputError("A bundle with no head cannot be calibrated. Give the file as --texts, not --data.")
    given = options.data or Examples([], [], manifest.columns)
    source = options.parent.variant("cpu").calibration.source if options.parent else None
    if isinstance(given, Path):
        file, given = given, read_labelled(given, options.columns, manifest)
        source = source_of(file, given)
    data = unseen(given, manifest.provenance.learnt)
    if given.texts and not data.texts:
        raise InputError("The model was trained on every text of --data, which needs unseen ones.")
    texts = options.texts or []
    if isinstance(texts, Path):
        texts = read_texts(texts, options.columns, remembered=manifest.columns)
    reserved = set(map(duplicate_key, data.texts))
    return Inputs(given, source, data, [text for text in dict.fromkeys(texts) if duplicate_key(text) not in reserved])


def _set_aside(texts: list[Text], data: Examples) -> tuple[list[Text], Examples]:
    """Return the texts that fit int8, and the rows that judge it. Short of `--texts`, `--data` lends a third."""
    lacking = MIN_INT8_TEXTS - len(texts)
    if not 0 < lacking <= len(data.texts):
        return texts if lacking <= 0 else texts + data.texts, data
    rows = np.random.default_rng(0).permutation(len(data.texts)).tolist()
    lent = max(lacking, len(rows) // 3)
    return texts + data.subset(rows[:lent]).texts, data.subset(rows[lent:])


def _gate(checkpoint: Checkpoint, draft: Bundle, data: Examples, texts: list[Text]) -> Gate:
    """Check on `--data`. If that is short, add altered texts: the model may know `--texts` by heart."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(data.texts))[:MAX_GATE_TEXTS]
    checked = [data.texts[row] for row in rows]
    if len(known := texts + checked) >= MIN_INT8_TEXTS:
        checked += perturb(known, max(0, MIN_GATE_TEXTS - len(checked)), rng)
    checked = [checkpoint.reference.checkable(text) for text in (*checked, *AWKWARD_TEXTS)]
    logits = checkpoint.predict(checked)
    if logits.shape[1] == 1:  # the logit of a yes, against 0 for a no
        logits = np.pad(logits, ((0, 0), (1, 0)))
    reference = Reference(draft.task, logits, draft.task.encode([data.labels[row] for row in rows]))
    return Gate(draft, checked, reference)


def _choose_precision(
    gate: Gate, checkpoint: Checkpoint, texts: list[Text], options: Options, decisions: list[str]
) -> Trial:
    asked = options.precision
    if gate.draft.manifest.route == "padded":
        if asked not in ("auto", "fp32"):
            raise InputError("This model takes the general route, which is fp32 on CPU and GPU. Leave out --precision.")
        decisions.append("Kept fp32, with no exit: the general route has no other variant.")
        return gate.require("fp32", write_general(gate.draft.path, checkpoint, options.portable))
    encoder = read_encoder(checkpoint)
    if asked in ("auto", "int8") and len(texts) >= MIN_INT8_TEXTS:
        return choose_int8(gate, checkpoint, encoder, texts, asked == "int8", decisions)
    lack = f"int8 needs at least {MIN_INT8_TEXTS} texts in --texts or --data, and there are {len(texts)}."
    if asked == "int8":
        raise InputError(lack)
    decisions.append(f"Kept fp32: {lack}" if asked == "auto" else f"Kept {asked}, as asked.")
    precision: Precision = "fp16" if asked == "fp16" else "fp32"
    return gate.require(precision, write_stages(gate.draft.path, encoder, precision, {}))

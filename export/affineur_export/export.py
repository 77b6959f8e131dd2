"""A checkpoint -> a verified, calibrated bundle."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from affineur.bundle import (
    PROBES,
    Bundle,
    Calibration,
    Checks,
    Manifest,
    Source,
    bundle_files,
    read_bundle,
    seal,
)
from affineur.bundle.digests import TextSet
from affineur.bundle.replacing import replacing_folder
from affineur.classifier import Classifier
from affineur.console import plural
from affineur.engine.memory import trim_heap
from affineur.errors import InputError
from affineur.evaluation.calibration import ReviewSettings
from affineur.evaluation.cross_validation import CrossValidation, cross_validated_calibration
from affineur.evaluation.held_out import calibration_for, source_of
from affineur.text.cleaning import RULES_VERSION
from affineur.types import Examples, Text
from affineur_export.checkpoint.blend import is_blend, load_blend
from affineur_export.checkpoint.description import describe, write_tokenizer
from affineur_export.checkpoint.history import TrainingRecord, provenance, read_record, replaced_lineage
from affineur_export.checkpoint.loading import Checkpoint, load_classifier, load_encoder
from affineur_export.checkpoint.onnx_folder import OnnxCheckpoint, exported_graph, load_onnx
from affineur_export.data import ExportData, FittingData, read_data
from affineur_export.distill.fit import add_student
from affineur_export.distill.perturb import perturb
from affineur_export.graph.encoder import is_bert_shaped
from affineur_export.novelty.fit import add_novelty
from affineur_export.options import Options
from affineur_export.verify.budget import Reference
from affineur_export.verify.cleaning import cleaning_harms
from affineur_export.verify.parity import ParityCheck, Trial, open_classifier
from affineur_export.verify.precision import (
    MIN_INT8_TEXTS,
    write_packed_variants,
    write_padded_variant,
)
from affineur_export.verify.tokens import require_same_tokens

__all__ = ["Options", "export"]

MIN_PARITY_TEXTS = 400  # so that 99.5 % means something
MAX_PARITY_TEXTS = 3000
AWKWARD_TEXTS: tuple[Text, ...] = (
    *PROBES,
    "Quoi\u00a0? L’e\u0301te\u0301 dernier… 😡 <s>barré</s> <pad> <unk>NOTUSED",
    ("Le colis est arrivé ouvert.", "Je voudrais un échange, s’il vous plaît."),
    "Cela fait trois semaines que j’attends une réponse. " * 80,
)
"""Checked on every export, whatever texts the user has."""


def export(source: str, out: Path, options: Options | None = None) -> Bundle:
    """Turn the checkpoint at `source`, a folder or a Hub id, into a bundle at `out`, and return it.

    Raise a `ModelError` if no variant gives the checkpoint's answers. Whatever fails, `out` stays as it was.
    """
    options = options or Options()
    if options.precision == "fp16" and options.gpu is False:
        raise InputError("fp16 is for GPUs. Leave out either --precision or --no-gpu.")
    with replacing_folder(out, bundle_files) as folder:
        checkpoint = _load(source, options)
        draft = Bundle(folder, _manifest(source, checkpoint, out, options))
        write_tokenizer(checkpoint, folder)
        record = read_record(source)
        settings = _review_settings(record, draft.manifest, options)
        cleaning = RULES_VERSION if options.clean and record.clean else 0
        decisions: list[str] = []
        data = read_data(
            draft.manifest, record, options.data, options.texts, options.columns, settings.none_label, cleaning
        )
        if options.none_label and isinstance(options.texts, Path):
            _require_use_of_none_label(data, draft.manifest)
        if data.left_out:
            decisions.append(
                f"Left out {plural(data.left_out, 'row')} of --data, as copies of other rows or of training texts, "
                "or as a queue's choices."
            )
        if cleaning and cleaning_harms(checkpoint, draft.task, data.held_out.on_topic(data.none_label), decisions):
            cleaning = 0
        # Folds say nothing of a bundle that reads texts otherwise than they did.
        windows = options.windows or record.windows or draft.task.default_windows
        as_trained = draft.task.has_head and bool(cleaning) == record.clean and windows == record.windows
        folds = CrossValidation.read(Path(source)) if as_trained else None
        fitting = data.for_fitting(cleaning)
        as_served = {"cleaning": cleaning, "windows": windows}

        def calibrate(classifier: Classifier) -> Calibration:
            if folds:
                return cross_validated_calibration(classifier, folds, data.held_out, settings, fitting.unseen)
            return calibration_for(classifier, data.held_out, settings)

        def calibrate_draft(bundle: Bundle) -> Calibration:
            with open_classifier(bundle.with_fields(**as_served)) as classifier:
                return calibrate(classifier)

        # The draft must answer as the checkpoint does. So both get cleaned texts, and read one window of each.
        trials, reference = _build(source, checkpoint, draft, fitting, options, decisions, calibrate_draft)
        read = record.unlabelled | TextSet.of(fitting.texts)
        bundle = draft.with_fields(**as_served, provenance=draft.manifest.provenance.having_read(read))
        calibration_source = _calibration_source(data, options)
        for trial in trials:
            with open_classifier(bundle.with_only(trial.variant)) as classifier:
                measured = trial.with_fields(
                    checks=_checks(trial, reference, decisions),
                    calibration=calibrate(classifier).model_copy(update={"source": calibration_source}),
                    probes=classifier.model.probe().tolist(),
                )
            bundle = bundle.with_variant(measured.variant)
        seal(bundle)
    return read_bundle(out)


def _build(
    source: str,
    checkpoint: Checkpoint,
    draft: Bundle,
    data: FittingData,
    options: Options,
    decisions: list[str],
    calibrate: Callable[[Bundle], Calibration],
) -> tuple[list[Trial], Reference]:
    """Write and check the graphs: the model, then the novelty score and the student, which the variants share.

    Return each variant with its answers to the parity check's texts, and the checkpoint's answers.
    """
    packed = draft.manifest.route == "packed"
    int8_texts, parity_rows = data.set_aside_for_int8() if packed else (data.texts, data.labelled)
    parity = _parity_check(checkpoint, draft, parity_rows, data.unseen, int8_texts)
    require_same_tokens(source, checkpoint, draft, parity.texts)
    trim_heap()  # of several tokenizers
    if packed:
        gpu = options.precision == "auto" if options.gpu is None else options.gpu
        trials = write_packed_variants(parity, checkpoint, options.precision, decisions, texts=int8_texts, gpu=gpu)
    else:
        trials = [write_padded_variant(parity, checkpoint, options.precision, decisions, portable=options.portable)]
    rarity = None
    if draft.task.has_head:
        bundle, rarity = add_novelty(
            trials[0].bundle, data.familiar, data.off_topic, checkpoint.config.vocab_size, decisions
        )
        trials = [trial.with_fields(novelty=bundle.variant("cpu").novelty) for trial in trials]
    if options.exits and options.texts:
        trials = [trial.with_fields(full_depth_checks=_checks(trial, parity.reference, decisions)) for trial in trials]
        trials = add_student(
            trials,
            parity,
            checkpoint,
            data.texts,
            decisions,
            rarity=rarity,
            unseen=len(parity.reference.truth) + len(data.unseen),
            calibrate=calibrate,
            dressed=data.cleaned,
            tokens=options.distillation_tokens,
        )
    return trials, parity.reference


def _checks(trial: Trial, reference: Reference, decisions: list[str]) -> Checks:
    return reference.compare(trial.outputs).model_copy(update={"decisions": list(decisions)})


def _load(source: str, options: Options) -> Checkpoint:
    graph = exported_graph(Path(source))
    if graph is None:
        if options.headless:
            return load_encoder(source)
        return load_blend(source) if is_blend(source) else load_classifier(source)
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


def _review_settings(record: TrainingRecord, manifest: Manifest, options: Options) -> ReviewSettings:
    if options.headless and options.data:
        raise InputError("A bundle with no head cannot be calibrated. Give the file as --texts, not --data.")
    if options.headless and options.sensitive:
        raise InputError("A bundle with no head gives no label, so none can be --sensitive.")
    return ReviewSettings(options.target_error, record.none_label).changed(
        manifest.labels, none_label=options.none_label, sensitive=options.sensitive
    )


def _require_use_of_none_label(data: ExportData, manifest: Manifest) -> None:
    """The labels of --texts are not checked, so a misspelt name would let its off-topic rows pass for others."""
    if not (data.off_topic or data.held_out.off_topic(data.none_label).any() or data.none_label in manifest.labels):
        raise InputError(
            f"--none-label is {data.none_label!r}, but no row of --data or --texts has it. Check its spelling."
        )


def _calibration_source(data: ExportData, options: Options) -> Source | None:
    """Return the file that holds the calibration's rows, or some of them."""
    if isinstance(options.data, Path):
        return source_of(options.data, data.held_out)
    return options.parent.variant("cpu").calibration.source if options.parent else None


def _parity_check(
    checkpoint: Checkpoint, draft: Bundle, labelled: Examples, unseen: list[Text], other_texts: list[Text]
) -> ParityCheck:
    """Check on the labelled rows, then on the other `unseen` texts.

    If they are few, add perturbed texts: the model may know the others by heart.
    """
    rng = np.random.default_rng(0)
    sample = labelled.subset(rng.permutation(len(labelled.texts))[:MAX_PARITY_TEXTS].tolist())
    unaltered = other_texts + sample.texts
    perturbed = []
    if len(unaltered) >= MIN_INT8_TEXTS:
        perturbed = perturb(unaltered, max(0, MIN_PARITY_TEXTS - len(sample.texts) - len(unseen)), rng)
    texts = [checkpoint.reference.checkable(text) for text in (*sample.texts, *unseen, *perturbed, *AWKWARD_TEXTS)]
    logits = checkpoint.class_logits(texts)
    return ParityCheck(draft, texts, Reference(draft.task, logits, draft.task.encode(sample.labels)))

"""A bundle's checks and calibration, in words."""

from affineur.bundle import Bundle, Variant, device_for
from affineur.console import listing, plural
from affineur.stats.thresholds import CONFIDENCE


def summarise(bundle: Bundle) -> str:
    """Describe a bundle that was just written: what it is, how it compares with its checkpoint, and its calibration."""
    manifest = bundle.manifest
    variant = bundle.variant("cpu")
    megabytes = sum((bundle.path / name).stat().st_size for name in manifest.files) / 1e6
    layers = plural(variant.stages[-1].layers, "layer")
    labels = plural(len(manifest.labels), "label")
    lines = [
        f"Wrote {bundle.path}: {manifest.family}, {layers}, {labels}, {variant.precision}, {megabytes:.0f} MB, "
        f"version {bundle.version}."
    ]
    if checks := variant.checks:
        lines += checks.decisions
        lines.append(
            f"Same answer as the checkpoint on {checks.agreement:.2%} of {plural(checks.texts, 'text')} "
            f"({checks.raw_agreement:.2%} counting near-ties); largest gap in a probability: {checks.largest_gap:.2g}."
        )
    if bundle.task.has_head:
        lines.append(summarise_calibration(variant))
        lines += describe_other_variants(bundle, variant)
    return "\n".join(lines)


def describe_other_variants(bundle: Bundle, described: Variant) -> list[str]:
    """Give the review threshold of each other variant, unless none has one. Each is calibrated on its own answers."""
    thresholds = {
        device: each.calibration.review["adaptive"].threshold for device, each in bundle.manifest.variants.items()
    }
    if set(thresholds.values()) == {None}:
        return []
    lines = []
    for device, threshold in thresholds.items():
        if device != device_for(described.precision):
            flagged = "every text is" if threshold is None else f"texts with a margin under {threshold:.3f} are"
            lines.append(f"With --device {device}, {flagged} flagged for review.")
    return lines


def summarise_calibration(variant: Variant) -> str:
    """Give the temperatures of full depth, and say which texts are flagged for review at the default depth."""
    calibration = variant.calibration
    lines = []
    if calibration.temperatures:
        full_depth = variant.temperatures[-1]
        noun = "temperature" if len(full_depth) == 1 else "temperatures"
        values = ", ".join(f"{value:.2f}" for value in full_depth)
        method = ", by cross-validation" if calibration.cross_validated else ""
        lines.append(f"Calibrated on {plural(calibration.rows, 'text')}{method}: {noun} {values}.")
    if calibration.novelty_threshold is not None:
        lines.append("Texts that are unlike the training texts are flagged as unfamiliar.")
    if sensitive := calibration.sensitive:
        line = f"Never automated: {listing(sensitive.labels)}."
        if threshold := sensitive.thresholds.get("adaptive"):
            line += f" Nor is a text with a probability of {threshold:.1%} or more of being sensitive."
        lines.append(line)
    review = calibration.review["adaptive"]
    if review.threshold is None:
        lines.append(f"Every text will be flagged for review. {review.reason}")
    else:
        lines.append(
            f"Texts with a margin under {review.threshold:.3f} are flagged for review. "
            f"At most {calibration.target_error:.1%} of the others are wrong, with {CONFIDENCE:.0%} confidence."
        )
    return "\n".join(lines)

"""A bundle's checks and calibration, in words."""

from affineur.bundle import Bundle, Variant


def summarise(bundle: Bundle) -> str:
    manifest, variant = bundle.manifest, bundle.variant("cpu")
    megabytes = sum((bundle.path / name).stat().st_size for name in manifest.files) / 1e6
    lines = [
        f"Wrote {bundle.path}: {manifest.family}, {variant.stages[-1].layers} layers, {len(manifest.labels)} labels, "
        f"{variant.precision}, {megabytes:.0f} MB, version {bundle.version}."
    ]
    if checks := variant.checks:
        lines += checks.decisions
        lines.append(
            f"Same answer as the reference on {checks.agreement:.2%} of {checks.texts:,} texts "
            f"({checks.raw_agreement:.2%} counting near-ties); largest gap in a probability: {checks.largest_gap:.2g}."
        )
    if bundle.task.has_head:
        lines.append(summarise_calibration(variant))
    return "\n".join(lines)


def summarise_calibration(variant: Variant) -> str:
    calibration = variant.calibration
    lines = []
    if calibration.temperatures:
        temperatures = ", ".join(f"{value:.2f}" for value in variant.temperatures[-1])
        lines.append(f"Calibrated on {calibration.rows:,} texts: temperature {temperatures}.")
    review = calibration.review["adaptive"]
    if review.threshold is None:
        lines.append(f"Every text will be flagged for review. {review.reason}")
    else:
        lines.append(
            f"Texts with a margin under {review.threshold:.3f} are flagged for review; the others hold at most "
            f"{calibration.target_error:.1%} of mistakes, with 90% confidence."
        )
    return "\n".join(lines)

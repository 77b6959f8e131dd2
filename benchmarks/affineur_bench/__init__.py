"""Measuring speed and label efficiency."""

import affineur  # noqa: F401  (switches telemetry off before anything imports ONNX Runtime)

"""Training checkpoints, and turning them into bundles."""

import affineur  # noqa: F401  (switches telemetry off before anything imports ONNX Runtime)

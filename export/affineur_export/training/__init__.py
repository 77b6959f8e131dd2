"""Fine-tuning an encoder on labelled texts."""

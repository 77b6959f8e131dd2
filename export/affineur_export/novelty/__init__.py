"""The novelty score: how unlike the training texts a text is. Calibration sets the threshold of `unfamiliar` on it."""

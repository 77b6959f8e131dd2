"""The annotation queue, and the learner that it shares with `simulate`. Nothing here knows HTTP."""

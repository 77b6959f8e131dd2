"""Measures a bundle on requests dressed as e-mails, and on off-topic mail: `python -m affineur_bench.mail BUNDLE`.

All the data here is model-written and model-labelled: the dressing in `pieces/`, the requests of `tickets.csv` for the
demo's eight labels, and the texts of `off_topic.csv`, which none of those labels fits. It is not real mail.

It was written with no sight of the cleaning rules, nor of the dressing used in training. A rule written to fit it
would spoil it as a test.
"""

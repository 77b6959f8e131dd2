"""What annotators are shown of an e-mail. The queue stores texts as they came, and cleans each as it hands it out."""

from dataclasses import replace

from affineur.annotation.records import Cleaned, Lease, as_columns, as_text
from affineur.text.cleaning import cleaned


def with_cleaned_text(lease: Lease, version: int) -> Lease:
    """Add what this version of the rules makes of a lease's text, unless they leave it as it is."""
    stored = as_text(lease.text, lease.text_pair)
    read = cleaned(stored, version)
    return lease if read == stored else replace(lease, cleaned=Cleaned(*as_columns(read)))

from dataclasses import replace

import pytest

from affineur_bench.mail.measure import Figures

BARE = Figures(accuracy=0.9, unflagged=0.8, unflagged_errors=0.03, layers=1)


@pytest.mark.parametrize(
    ("changes", "missed"),
    [
        ({"accuracy": 0.88, "unflagged": 0.72, "unflagged_errors": 0.05}, []),
        ({"accuracy": 1, "unflagged": 1, "unflagged_errors": 0}, []),
        ({"accuracy": 0.879}, ["accuracy"]),
        ({"unflagged": 0.719}, ["automation"]),
        ({"unflagged_errors": 0.051}, ["errors"]),
        ({"unflagged": 0, "unflagged_errors": None}, ["automation"]),
    ],
)
def test_a_target_is_missed_only_past_its_bound(changes, missed):
    assert replace(BARE, **changes).missed_targets(BARE) == missed

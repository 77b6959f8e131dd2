import pytest

from affineur.annotation.collector import OVERHEAD, Collector
from tests import queues


def test_a_full_buffer_drops_and_counts_and_a_failed_write_loses_nothing():
    collector = Collector(room=5 * (OVERHEAD + 1))
    flagged = queues.FLAGGED
    collector.offer(["x"] * 1000, [flagged] * 1000)
    with pytest.raises(OSError, match="down"), collector.drain():
        raise OSError("down")
    with collector.drain() as batch:
        assert (len(batch.items), batch.seen, batch.dropped) == (10, 1000, 990)
        assert sum(item.key is not None for item in batch.items) == 5  # the flood left the sample its room


def test_a_burst_of_html_mail_is_kept_whole():
    collector = Collector()
    collector.offer(["<p>" * 20_000] * 200, [queues.FLAGGED] * 200)
    with collector.drain() as batch:
        assert (len(batch.items), batch.dropped) == (200, 0)

import pytest

from affineur_bench.speed import cache, shapes


@pytest.fixture(scope="session", autouse=True)
def bench_cache(tmp_path_factory):
    """Keep conversions out of the user's own cache."""
    folder = tmp_path_factory.mktemp("bench-cache")
    with pytest.MonkeyPatch.context() as patch:
        for module in (cache, shapes):
            patch.setattr(module, "cache_root", lambda: folder)
        yield folder

"""Ranking a stream in bounded memory: a shortlist where `k` is small, and a sort on disk where it is not."""

import pickle
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np

from affineur.active.strategies import CANDIDATES_PER_PICK, WINDOW, Pool, Strategy, needs_vectors, select
from affineur.batch.output import ClassifiedRow
from affineur.batch.streaming import Chunk
from affineur.errors import InputError
from affineur.files.table import row_size
from affineur.types import Ints

SHORTLIST = 10_000  # rows held in memory before the worst are dropped
LARGE_ROW_BYTES = 4096  # a larger row waits in a temporary file


@dataclass(frozen=True)
class _Shortlist:
    rows: list[ClassifiedRow | int]  # a number is the offset of a large row in the temporary file
    pool: Pool


def ranked(chunks: Iterable[Chunk], k: int | None, strategy: Strategy, seed: int | None) -> Iterable[ClassifiedRow]:
    """Return the `k` rows that `select` would pick from the whole file, or all its rows, starting with the best.

    Only `diversity`, past `SHORTLIST` rows, is an approximation.
    """
    rng = np.random.default_rng(seed)
    if not needs_vectors(strategy):
        chunks = _with_sort_keys(chunks, strategy, rng)
        strategy = "margin"
    if k is None or 2 * k > SHORTLIST:
        return _sorted_on_disk(chunks, k)
    return _shortlisted(chunks, k, strategy, rng)


def _with_sort_keys(chunks: Iterable[Chunk], strategy: Strategy, rng: np.random.Generator) -> Iterator[Chunk]:
    """Put a strategy's sort key in the margin's place. A row that sorts too late can then be dropped for good."""
    for chunk in chunks:
        pool = chunk.pool
        keys = {"margin": pool.margins, "entropy": -pool.entropies, "random": rng.random(len(pool.margins))}
        yield Chunk(chunk.rows, Pool(keys[strategy], pool.entropies))


def _shortlisted(
    chunks: Iterable[Chunk], k: int, strategy: Strategy, rng: np.random.Generator
) -> Iterator[ClassifiedRow]:
    parts: list[_Shortlist] = []
    with tempfile.TemporaryFile() as large_rows:
        for chunk in chunks:
            rows = [_store_if_large(row, large_rows) for row in chunk.rows if row.result]
            if rows:
                parts.append(_Shortlist(rows, chunk.pool))
            if sum(len(part.rows) for part in parts) > SHORTLIST:
                parts = [_prune(_merge(parts), k, strategy, rng)]
        shortlist = _merge(parts)
        for index in select(shortlist.pool, k, strategy, rng):
            yield _load(shortlist.rows[index], large_rows)


def _store_if_large(classified: ClassifiedRow, large_rows: IO[bytes]) -> ClassifiedRow | int:
    if row_size(classified.row.cells) <= LARGE_ROW_BYTES:
        return classified
    offset = large_rows.tell()
    pickle.dump(classified, large_rows)
    return offset


def _load(row_or_offset: ClassifiedRow | int, large_rows: IO[bytes]) -> ClassifiedRow:
    if isinstance(row_or_offset, ClassifiedRow):
        return row_or_offset
    large_rows.seek(row_or_offset)
    classified: ClassifiedRow = pickle.load(large_rows)
    return classified


def _prune(shortlist: _Shortlist, k: int, strategy: Strategy, rng: np.random.Generator) -> _Shortlist:
    """Keep the rows that can still be picked, in the file's order, which settles ties.

    For `diversity` these are the centres so far: a composable core-set (Indyk et al., 2014).
    """
    pool = shortlist.pool
    if strategy == "margin-diversity":
        picked = select(pool, CANDIDATES_PER_PICK * k, "margin", rng)
    elif strategy == "margin-cluster":
        picked = select(pool, WINDOW, "margin", rng)
    else:
        picked = select(pool, k, strategy, rng)
    kept: Ints = np.sort(picked)
    vectors = None if pool.vectors is None else pool.vectors[kept]
    rows = [shortlist.rows[index] for index in kept]
    return _Shortlist(rows, Pool(pool.margins[kept], pool.entropies[kept], vectors))


def _merge(parts: list[_Shortlist]) -> _Shortlist:
    pools = [part.pool for part in parts]
    vectors = [pool.vectors for pool in pools if pool.vectors is not None]
    pool = Pool(
        np.concatenate([pool.margins for pool in pools]),
        np.concatenate([pool.entropies for pool in pools]),
        np.concatenate(vectors) if vectors else None,
    )
    return _Shortlist([row for part in parts for row in part.rows], pool)


def _sorted_on_disk(chunks: Iterable[Chunk], k: int | None) -> Iterator[ClassifiedRow]:
    """Without a `k`, every row comes out, and those without a text come last."""
    with _temporary_database() as database:
        database.execute("CREATE TABLE classified (key REAL, pickled BLOB)")
        for chunk in chunks:
            keys = iter(chunk.pool.margins.tolist())
            kept = (row for row in chunk.rows if row.result or k is None)
            values = ((next(keys) if row.result else np.inf, pickle.dumps(row)) for row in kept)
            database.executemany("INSERT INTO classified VALUES (?, ?)", values)
        limit = k or -1  # to SQLite, -1 is no limit
        for (pickled,) in database.execute("SELECT pickled FROM classified ORDER BY key, rowid LIMIT ?", [limit]):
            yield pickle.loads(pickled)


@contextmanager
def _temporary_database() -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect("")) as database:  # a nameless file
            yield database
    except sqlite3.OperationalError as error:
        raise InputError(f"Cannot sort the rows: {error}. Make room in the temporary folder (TMPDIR).") from error

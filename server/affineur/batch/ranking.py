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
from affineur.batch.streaming import Answer, Chunk
from affineur.errors import InputError
from affineur.files.table import row_size
from affineur.types import Ints

SHORTLIST = 10_000  # rows held in memory before the worst are dropped
HEAVY_ROW_BYTES = 4096  # a larger row waits in a temporary file


@dataclass(frozen=True)
class _Shortlist:
    answers: list[Answer | int]  # a number is the place of a heavy one in the temporary file
    pool: Pool


def ranked(chunks: Iterable[Chunk], k: int | None, strategy: Strategy, seed: int | None) -> Iterable[Answer]:
    """Return what `select` would on the whole file. Only `diversity`, past `SHORTLIST` rows, is an approximation."""
    rng = np.random.default_rng(seed)
    if not needs_vectors(strategy):
        chunks, strategy = _keyed(chunks, strategy, rng), "margin"
    if k is None or 2 * k > SHORTLIST:
        return _sorted_on_disk(chunks, k)
    return _shortlisted(chunks, k, strategy, rng)


def _shortlisted(chunks: Iterable[Chunk], k: int, strategy: Strategy, rng: np.random.Generator) -> Iterator[Answer]:
    held: list[_Shortlist] = []
    with tempfile.TemporaryFile() as heavy:
        for chunk in chunks:
            if answers := [_set_aside(answer, heavy) for answer in chunk.answers if answer.result]:
                held.append(_Shortlist(answers, chunk.pool))
            if sum(len(each.answers) for each in held) > SHORTLIST:
                held = [_prune(_merge(held), k, strategy, rng)]
        last = _merge(held)
        for row in select(last.pool, k, strategy, rng):
            yield _take_back(last.answers[row], heavy)


def _set_aside(answer: Answer, heavy: IO[bytes]) -> Answer | int:
    if row_size(answer.row.cells) <= HEAVY_ROW_BYTES:
        return answer
    place = heavy.tell()
    pickle.dump(answer, heavy)
    return place


def _take_back(held: Answer | int, heavy: IO[bytes]) -> Answer:
    if isinstance(held, Answer):
        return held
    heavy.seek(held)
    answer: Answer = pickle.load(heavy)
    return answer


def _keyed(chunks: Iterable[Chunk], strategy: Strategy, rng: np.random.Generator) -> Iterator[Chunk]:
    """Put a strategy's sort key in the margin's place. A row that sorts too late can then be dropped for good."""
    for chunk in chunks:
        pool = chunk.pool
        keys = {"margin": pool.margins, "entropy": -pool.entropies, "random": rng.random(len(pool.margins))}
        yield Chunk(chunk.answers, Pool(keys[strategy], pool.entropies))


def _prune(part: _Shortlist, k: int, strategy: Strategy, rng: np.random.Generator) -> _Shortlist:
    """Keep the rows that can still be picked, in the file's order, which settles ties.

    For `diversity` these are the centres so far: a composable core-set (Indyk et al., 2014).
    """
    pool = part.pool
    if strategy == "margin-diversity":
        k, strategy = CANDIDATES_PER_PICK * k, "margin"
    elif strategy == "margin-cluster":
        k, strategy = WINDOW, "margin"
    rows: Ints = np.sort(select(pool, k, strategy, rng))
    vectors = None if pool.vectors is None else pool.vectors[rows]
    return _Shortlist([part.answers[row] for row in rows], Pool(pool.margins[rows], pool.entropies[rows], vectors))


def _merge(parts: list[_Shortlist]) -> _Shortlist:
    pools = [part.pool for part in parts]
    vectors = [pool.vectors for pool in pools if pool.vectors is not None]
    pool = Pool(
        np.concatenate([pool.margins for pool in pools]),
        np.concatenate([pool.entropies for pool in pools]),
        np.concatenate(vectors) if vectors else None,
    )
    return _Shortlist([answer for part in parts for answer in part.answers], pool)


def _sorted_on_disk(chunks: Iterable[Chunk], k: int | None) -> Iterator[Answer]:
    """Without a `k`, every row comes out, and those without a text come last."""
    with _temporary_database() as database:
        database.execute("CREATE TABLE answers (key REAL, answer BLOB)")
        for chunk in chunks:
            keys = iter(chunk.pool.margins.tolist())
            kept = (answer for answer in chunk.answers if answer.result or k is None)
            values = ((next(keys) if answer.result else np.inf, pickle.dumps(answer)) for answer in kept)
            database.executemany("INSERT INTO answers VALUES (?, ?)", values)
        for (answer,) in database.execute("SELECT answer FROM answers ORDER BY key, rowid LIMIT ?", [k or -1]):
            yield pickle.loads(answer)


@contextmanager
def _temporary_database() -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect("")) as database:  # a nameless file
            yield database
    except sqlite3.OperationalError as error:
        raise InputError(f"Cannot sort the rows: {error}. Make room in the temporary folder (TMPDIR).") from error

"""Mapped models that are not in the page cache. The tests count reads and waits, and time nothing."""

import os
import resource
from contextlib import contextmanager
from types import SimpleNamespace

import kjt
import numpy as np
import pytest

ROWS, DIM, IDS = 200_000, 64, 1000
PAGE = resource.getpagesize()


@contextmanager
def disk_use():
    used, before = SimpleNamespace(), resource.getrusage(resource.RUSAGE_SELF)
    yield used
    after = resource.getrusage(resource.RUSAGE_SELF)
    used.pages = (after.ru_inblock - before.ru_inblock) * 512 // PAGE
    used.waits = after.ru_majflt - before.ru_majflt


def evict(path):
    """Pages that a process has mapped stay."""
    with path.open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        with disk_use() as used:
            os.pread(file.fileno(), 1, path.stat().st_size - 1)
    if used.pages == 0:
        pytest.skip("the temporary folder is not on a disk whose reads are counted")


def batch_of(ids):
    return kjt.KeyedJaggedTensor(["t"], ids, lengths=np.ones(len(ids), np.int64))


def rows_of(collection, ids):
    output = collection(batch_of(ids))
    return output["t"].values() if isinstance(output, dict) else output.values()


def some_ids(seed, count=IDS):
    return np.random.default_rng(seed).integers(ROWS, size=count)


def collection_of(kind):
    if kind == "sequence":
        return kjt.EmbeddingCollection([kjt.EmbeddingConfig(ROWS, DIM, "t")])
    vocabulary = kjt.Vocabulary() if kind == "vocabulary" else None
    ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(ROWS, DIM, "t", vocabulary=vocabulary)])
    if vocabulary:
        ebc.admit(batch_of(np.arange(ROWS)))
    return ebc


@pytest.fixture
def path(tmp_path):
    yield tmp_path / "model"
    (tmp_path / "model").unlink()


@pytest.mark.parametrize("kind", ["pooled", "sequence", "vocabulary"])
def test_a_cold_lookup_reads_its_pages_at_once(path, kind):
    owned = collection_of(kind)
    kjt.save(owned, path)
    evict(path)
    with disk_use() as loading:
        mapped = kjt.load(path, mmap=True)
    assert loading.pages < 600  # of 12,500 for the rows, and 1,250 for a vocabulary
    for seed in range(3):
        with disk_use() as used:
            rows = rows_of(mapped, some_ids(seed))
        assert np.array_equal(rows, rows_of(owned, some_ids(seed)))
        assert IDS // 2 < used.pages <= 3 * IDS
        # Page faults would wait for each. Here only those still on their way are waited for.
        assert used.waits < used.pages * 0.9


@pytest.mark.skipif(not hasattr(kjt._native, "fit"), reason="the build has no libkjt-rank")
def test_so_does_a_ranker(path):
    table = {"name": "t", "num_embeddings": ROWS, "embedding_dim": DIM}
    spec = {"labels": [{"name": "y"}], "features": [{"name": "t", "ids": "int"}], "tables": [table]}
    log = "y,t\n" + "".join(f"{int(n % 10 > n % 7)},{n % 10}\n" for n in range(2000))
    kjt.train(log.encode(), path, spec=spec, network="fm", epochs=1)
    candidates = {"t": some_ids(0)}
    expected = kjt.Ranker(path).score(candidates)
    evict(path)
    ranker = kjt.Ranker(path, mmap=True)
    with disk_use() as used:
        assert np.array_equal(ranker.score(candidates), expected)
    assert IDS // 2 < used.pages <= 3 * IDS
    assert used.waits < used.pages * 0.9


def test_a_warm_table_notices_that_it_is_cold_again(path):
    kjt.save(collection_of("pooled"), path)
    mapped = kjt.load(path, mmap=True)
    for _ in range(10):
        rows_of(mapped, np.arange(2000))
    evict(path)
    with disk_use() as used:
        rows_of(mapped, some_ids(1, 2000))
    assert 1000 < used.pages <= 3 * 2000
    assert used.waits < used.pages * 0.9


def test_a_pass_reads_ahead_after_lookups(path):
    kjt.save(collection_of("pooled"), path)
    evict(path)
    mapped = kjt.load(path, mmap=True)
    rows_of(mapped, some_ids(1))
    with disk_use() as used:
        kjt.save(mapped, path)
    assert used.pages > 10_000
    assert used.waits < 1000


def test_a_large_damaged_vocabulary_maps_and_is_found_out_when_it_is_read(path):
    kjt.save(collection_of("vocabulary"), path)
    with path.open("r+b") as file:
        file.seek(-3_000_000, os.SEEK_END)
        file.write(np.random.default_rng(0).bytes(3_000_000))
    mapped = kjt.load(path, mmap=True)
    assert rows_of(mapped, np.arange(ROWS)).shape == (ROWS, DIM)
    assert mapped.vocabulary("t").rows(np.arange(ROWS)).max() <= ROWS
    for call in (
        mapped.vocabulary("t").ids,
        mapped.state_dict,
        lambda: kjt.save(mapped, path),
        lambda: kjt.verify(path),
    ):
        with pytest.raises(ValueError, match="damaged"):
            call()


def test_init_writes_the_tables_that_the_seed_gives(path):
    tables = [{"name": "t", "num_embeddings": 70_000, "embedding_dim": DIM, "padding_idx": -1}]
    kjt.init({"tables": tables}, path, seed=5)
    config = kjt.EmbeddingBagConfig(70_000, DIM, "t", padding_idx=-1, seed=5)
    name = "embedding_bags.t.weight"
    assert np.array_equal(
        kjt.load(path).state_dict()[name], kjt.EmbeddingBagCollection([config]).state_dict()[name]
    )

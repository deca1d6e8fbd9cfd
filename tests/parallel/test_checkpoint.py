"""Checkpointed chunks round-trip exactly, and may contain only data."""

import pickle
import tracemalloc
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from xplain_cli import parallel
from xplain_cli.parallel import safe_pickle
from xplain_cli.parallel.checkpoint import ChunkCheckpoint
from xplain_cli.results.result import Row
from xplain_cli.results.summary import Summary


class CallOnUnpickle:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@given(arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)))
def test_arrays_round_trip_exactly(array):
    actual = safe_pickle.decode_chunk(safe_pickle.encode_chunk(array.T))
    assert (actual.dtype, actual.shape) == (array.dtype, array.T.shape)
    assert actual.tobytes() == array.T.tobytes()


def test_records_and_values_round_trip():
    chunk = [Row(id="007", decision=[1.5]), Summary("t", ["a"]), slice(1, 2), datetime(2020, 1, 2)]
    chunk += [{"a": (np.float32(0.1), np.str_("年"), None)}]
    assert safe_pickle.decode_chunk(safe_pickle.encode_chunk(chunk)) == chunk
    texts = np.array([["a", None], [[1, 2], 1.5]], object)
    assert safe_pickle.decode_chunk(safe_pickle.encode_chunk(texts)).tolist() == texts.tolist()


def test_unsafe_chunk_is_discarded_without_execution(tmp_path, monkeypatch):
    marker = tmp_path / "marker"
    payloads = [
        CallOnUnpickle(Path.touch, marker),
        CallOnUnpickle(open, str(marker), "w"),
        CallOnUnpickle(
            safe_pickle._build_record, "io", "FileIO", {"file": str(marker), "mode": "w"}
        ),
        CallOnUnpickle(
            safe_pickle._build_record,
            "xplain_cli.parallel.checkpoint",
            "ChunkCheckpoint",
            {"path": "", "count": 1},
        ),
        CallOnUnpickle(safe_pickle._build_record, "xplain_cli.parallel.checkpoint", "Path", {}),
        CallOnUnpickle(safe_pickle._build_array, "O", (1,), bytearray(8)),
    ]
    monkeypatch.setattr(safe_pickle, "encode_chunk", lambda chunk: pickle.dumps(chunk, 5))
    for index, payload in enumerate(payloads):
        path = tmp_path / f"{index}.chunks"
        written = ChunkCheckpoint(path, 2)
        written.add_chunk(0, [1.5])
        written.add_chunk(1, payload)
        actual = ChunkCheckpoint(path, 2)
        assert (actual.has_chunk(0), actual.has_chunk(1)) == (True, False)
    assert not marker.exists()


def test_truncated_or_corrupt_file_yields_only_valid_chunks(tmp_path):
    chunks, path = {2: "two", 0: "zero", 1: "one"}, tmp_path / "chunks"
    checkpoint = ChunkCheckpoint(path, 3)
    for index, chunk in chunks.items():
        checkpoint.add_chunk(index, chunk)
    original, recovered = path.read_bytes(), set()
    for offset in range(len(original)):
        for content in (
            original[:offset],
            original[:offset] + bytes([original[offset] ^ 1]) + original[offset + 1 :],
        ):
            path.write_bytes(content)
            checkpoint = ChunkCheckpoint(path, 3)
            recovered.add(sum(map(checkpoint.has_chunk, chunks)))
            for index in [index for index in chunks if not checkpoint.has_chunk(index)]:
                checkpoint.add_chunk(index, chunks[index])
            assert list(ChunkCheckpoint(path, 3)) == ["zero", "one", "two"]
    assert recovered == {0, 1, 2}


def test_unserializable_chunk_stays_in_memory(tmp_path):
    checkpoint = ChunkCheckpoint(tmp_path / "chunks", 2)
    checkpoint.add_chunk(0, [print])
    checkpoint.add_chunk(1, 5)
    assert checkpoint[:] == [[print], 5]
    with pytest.raises(IndexError):
        checkpoint[2]


@pytest.mark.parametrize("jobs", [1, 2])
def test_memory_does_not_grow_with_the_chunks(tmp_path, jobs):
    execution = parallel.ExecutionConfig(jobs, get_checkpoint_path=lambda step: tmp_path / "chunks")
    tracemalloc.start()
    with parallel.use_execution(execution):
        chunks = parallel.map_chunks(
            lambda chunk_slice: np.full(2**15, chunk_slice.start), 200, 1, "Rows"
        )
        first_values = [chunk[0] for chunk in chunks]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert first_values == list(range(200))
    assert peak < 200 * 2**18 / 4

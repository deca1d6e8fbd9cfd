"""The output directory: only this command's files change, and only atomically."""

import errno
import json
import os
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.files import read_files
from tests.helpers.process import make_linear_case, run_process
from xplain_cli.cli.signals import defer_stop_signals
from xplain_cli.exceptions import InputError
from xplain_cli.io.results.output_directory import OutputDirectory, make_file_name
from xplain_cli.results.result import Explains, Result, Run


class Demo(Result, kw_only=True):
    command: str = "demo"
    value: object = None
    rows: list | None = None


def write_result(directory, files=(), **fields):
    result = Demo(features=[], explains=Explains("value"), run=Run({}, {}, {}, 0), **fields)
    output = OutputDirectory(directory, "demo", commit_guard=defer_stop_signals)
    try:
        output.commit_files([output.stage_result(result, files)]).json.close()
    finally:
        output.close(finished=True, keep_chunks=False)


def make_figure_files(content, *suffixes):
    return [(make_file_name("demo", suffix, "png"), [content]) for suffix in suffixes]


def test_nan_and_numpy_values_make_strict_json(tmp_path):
    special_values = [
        np.nan,
        -np.inf,
        np.float32(0.5),
        np.float64("nan"),
        np.int8(3),
        np.ones(1),
        np.True_,
    ]
    write_result(tmp_path, value=special_values, rows=[{"x": special_values}])
    result = json.loads((tmp_path / "demo.json").read_bytes(), parse_constant=pytest.fail)
    assert result["value"] == result["rows"][0]["x"] == [None, None, 0.5, None, 3, [1], True]


@given(st.text() | st.sampled_from(["../../x", "/etc/x", "..", "a\\..\\b", "\0", "年" * 300]))
def test_file_name_never_escapes_the_directory(part):
    name = make_file_name("demo", part, "png")
    assert Path(name).name == name
    assert name.isascii()
    assert name.count(".") == 1
    assert len(name) < 100


def test_unsafe_ids_give_distinct_file_names_inside_the_directory(xplain):
    model, frame = make_linear_case()
    frame["who"] = ["../../up", "/up", "UP", *map(str, range(27))]
    result = xplain("shap", model, frame, "--id", "who", plots=True)
    saved = {path.name for path in xplain.directory.rglob("*.png")}
    assert saved == set(result["run"]["files"]) == {path.name for path in xplain.out.glob("*.png")}
    assert len({name.lower() for name in saved if "waterfall" in name}) == 3


@pytest.mark.parametrize("rows", [None, [], [{"id": 1}, {"id": 2}]])
def test_a_rerun_removes_its_stale_files_and_nothing_else(tmp_path, rows):
    write_result(tmp_path, make_figure_files(b"old", "", "a", "b"), rows=rows)
    foreign_files = {"notes.txt": b"mine", "demo-edited.png": b"mine", "lime.png": b"other"}
    for name, content in foreign_files.items():
        (tmp_path / name).write_bytes(content)
    write_result(tmp_path, make_figure_files(b"new", "", "c"))
    actual = read_files(tmp_path)
    assert json.loads(actual.pop("demo.json"))["run"]["files"] == ["demo.png", "demo-c.png"]
    assert actual == foreign_files | {"demo.png": b"new", "demo-c.png": b"new"}


def test_a_change_of_format_removes_the_old_rows_file(xplain):
    xplain("shap", *make_linear_case(), "--format", "csv")
    xplain("shap", *make_linear_case())
    assert set(read_files(xplain.out)) == {"shap.json"}


def test_foreign_paths_listed_in_a_previous_result_are_not_removed(tmp_path):
    out = tmp_path / "out"
    (out / "demo-folder").mkdir(parents=True)
    names = ["../outside", str(tmp_path / "outside"), "demo-folder/../../outside", "lime.json"]
    names += ["demo-folder/inside", "demo-folder"]
    preserved_paths = [tmp_path / "outside", out / "lime.json", out / "demo-folder" / "inside"]
    for path in preserved_paths:
        path.touch()
    (out / "demo.json").write_text(json.dumps({"run": {"files": names}}))
    write_result(out)
    assert all(path.exists() for path in preserved_paths)


@pytest.mark.parametrize(
    "previous_json", [b"", b"[1]", b"\xff", b'{"run": {"files": [1]}}', b'{"run": {']
)
def test_unreadable_previous_result_is_replaced(tmp_path, previous_json):
    (tmp_path / "demo.json").write_bytes(previous_json)
    write_result(tmp_path, value=1)
    assert json.loads((tmp_path / "demo.json").read_bytes())["value"] == 1


def test_symlinks_in_the_directory_are_never_followed(tmp_path):
    out, outside = tmp_path / "out", tmp_path / "outside"
    out.mkdir()
    outside.mkdir()
    (outside / "file").write_bytes(b"precious")
    (out / ".xplain-demo-link").symlink_to(outside)
    for name in ("demo.json", "demo.png"):
        (out / name).symlink_to(outside / "file")
    write_result(out, make_figure_files(b"new", ""))
    (out / ".xplain.lock").unlink(missing_ok=True)
    (out / ".xplain.lock").symlink_to(outside / "file")
    with pytest.raises(InputError, match="Cannot write"):
        write_result(out)
    assert read_files(outside) == {"file": b"precious"}


def test_full_disk_preserves_the_previous_result(tmp_path):
    def yield_until_disk_full():
        yield b"half"
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_result(tmp_path, make_figure_files(b"old", "", "a"))
    before = read_files(tmp_path)
    with pytest.raises(InputError, match="No space left"):
        write_result(
            tmp_path, [*make_figure_files(b"new", ""), ("demo-b.png", yield_until_disk_full())]
        )
    assert read_files(tmp_path) == before


def test_file_size_limit_preserves_the_previous_result(xplain):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    xplain("shap", *make_linear_case())
    before = read_files(xplain.out)
    inputs = map(xplain.save_input, make_linear_case(rows=3000))
    process = run_process(
        "shap", *inputs, "--no-plots", "--out", xplain.out, preexec_fn=limit_file_size
    )
    assert process.returncode == 2
    assert "Cannot write" in process.stderr
    assert read_files(xplain.out) == before


def test_partial_commit_is_rolled_back(tmp_path):
    write_result(tmp_path, make_figure_files(b"old", "", "stale"))
    (tmp_path / "demo-last.png").mkdir()
    before = read_files(tmp_path)
    with pytest.raises(InputError, match=r"demo-last\.png"):
        write_result(tmp_path, make_figure_files(b"new", "", "fresh", "last"))
    assert read_files(tmp_path) == before


def test_sigint_is_deferred_until_the_commit_ends(tmp_path, monkeypatch):
    def interrupt_and_replace(*arguments):
        signal.raise_signal(signal.SIGINT)
        return replace(*arguments)

    write_result(tmp_path, make_figure_files(b"old", "", "a"), value="old")
    replace, before = Path.replace, signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(Path, "replace", interrupt_and_replace)
    with pytest.raises(KeyboardInterrupt):
        write_result(tmp_path, make_figure_files(b"new", "", "b"), value="new")
    signal.signal(signal.SIGINT, before)
    actual = read_files(tmp_path)
    assert json.loads(actual.pop("demo.json"))["value"] == "new"
    assert actual == {"demo.png": b"new", "demo-b.png": b"new"}


def test_concurrent_runs_leave_one_complete_result(tmp_path):
    barrier = threading.Barrier(6)

    def run_once(name):
        def iter_files():
            yield from make_figure_files(name.encode(), "", *"123456", name)
            barrier.wait(60)

        write_result(tmp_path, iter_files(), value=name)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run_once, "abcdef"))
    actual = read_files(tmp_path)
    result = json.loads(actual.pop("demo.json"))
    assert actual == dict.fromkeys(result["run"]["files"], result["value"].encode())


def test_uncreatable_output_directory_is_an_input_error(xplain):
    xplain.out.touch()
    assert "--out" in xplain.get_error("shap", *make_linear_case())

"""A report names only the rows that were selected."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from sklearn.linear_model import LinearRegression

from tests.workflows.report.factories import (
    OPTIONAL_METHODS,
    find_methods_with_status,
    index_runs,
    make_lending_model,
    make_numeric_frame,
    read_result,
    skip_all_except,
)
from xplain_cli.plotting import figures

ID_MARKER, VALUE_MARKER, LABEL_MARKER = "OTHER_", 987654.25, 765432.25
FLAGS = ["--id", "cid", "--target", "y", "--refused", ":0", "--desired", "1:"]
FLAGS += ["--target-transform", "none"]


def make_tables(selected_count):
    """A model, the selected rows, and 150 other rows.

    One other row has an extreme value in `c`, which makes it a criticism, and every other row has
    a marker as its label.
    """
    frame = make_numeric_frame(selected_count + 150)
    model = LinearRegression().fit(frame, 2 * frame.a - frame.b)
    selected = frame[:selected_count].assign(cid=lambda rows: [f"own{n}" for n in rows.index], y=1)
    others = frame[selected_count:].assign(y=LABEL_MARKER)
    others["cid"] = [f"{ID_MARKER}{n}" for n in others.index]
    others.loc[others.index[7], "c"] = VALUE_MARKER
    return model, selected, others


def find_markers(xplain, extra_text=""):
    paths = [path for path in xplain.out.iterdir() if path.is_file()]
    texts = [path.read_text(errors="replace") for path in paths if path.suffix != ".png"]
    text = " ".join([extra_text, *texts, *(path.name for path in paths)])
    text = re.sub(r"base64,[\w+/=]+", "", text)
    return {marker for marker in (ID_MARKER, VALUE_MARKER, LABEL_MARKER) if str(marker) in text}


def test_no_file_or_figure_names_another_row(xplain, monkeypatch):
    def record_texts(figure):
        figure_texts.extend(text.get_text() for text in figure.findobj(Text))
        return b""

    figure_texts = []
    monkeypatch.setattr(figures, "render_png", record_texts)
    model, selected, others = make_tables(2)
    arguments = [model, selected, "--background", others, *FLAGS]
    xplain("report", *arguments, "--include-background-rows", plots=True)
    assert find_markers(xplain) == {ID_MARKER, VALUE_MARKER, LABEL_MARKER}
    assert any(ID_MARKER in text for text in figure_texts)
    assert read_result(xplain, "surrogate")["fidelity"]["worst_rows"]

    figure_texts.clear()
    report = xplain("report", *arguments, plots=True)
    assert not find_markers(xplain, " ".join(figure_texts))
    assert (
        find_methods_with_status(report, "not_run") == {"similar", "prototypes", *OPTIONAL_METHODS}
        and report["complete"]
    )
    assert "--include-background-rows" in index_runs(report)["similar"]["message"]


@pytest.mark.parametrize("selection", [["--ids", "own1"], ["--rows", "0-119"]])
def test_unselected_rows_of_data_are_not_named(xplain, selection):
    model, selected, others = make_tables(120)
    report = xplain("report", model, pd.concat([selected, others]), *selection, *FLAGS)
    assert not find_markers(xplain)
    assert ("prototypes" in find_methods_with_status(report, "done")) == (selection[0] == "--rows")


def test_rows_are_not_named_by_index_either(xplain):
    xplain("report", *make_lending_model(), "--sample", 5, *skip_all_except("surrogate"))
    surrogate = read_result(xplain, "surrogate")
    fidelities = [surrogate["fidelity"], *surrogate["comparison"]]
    assert [fidelity["worst_rows"] for fidelity in fidelities] == [[], []]


@pytest.mark.parametrize("is_background_given", [False, True])
def test_nothing_is_omitted_where_every_row_is_selected(xplain, is_background_given):
    model, frame = make_lending_model()
    background = ["--background", frame] * is_background_given
    methods = ("similar", "prototypes", "surrogate")
    report = xplain("report", model, frame, *background, *skip_all_except(*methods))
    assert find_methods_with_status(report, "done") == set(methods)
    assert read_result(xplain, "surrogate")["fidelity"]["worst_rows"]


def test_a_failure_message_does_not_quote_another_id(xplain):
    model, selected, others = make_tables(2)
    others = pd.concat([others] * 3, ignore_index=True)
    others["cid"] = [f"{ID_MARKER}{n}" for n in others.index]
    others.loc[301, ["a", "b"]] = np.finfo(float).max, 0  # the prediction overflows
    flags = ["--background", others, "--id", "cid", "--no-plots", *skip_all_except("surrogate")]
    assert "row 301" in xplain.get_error("report", model, selected, *flags)
    assert find_methods_with_status(read_result(xplain, "report"), "failed") == {"surrogate"}
    assert not find_markers(xplain)


def test_a_note_on_repeated_ids_quotes_none(xplain):
    model, selected, others = make_tables(2)
    frame = pd.concat([selected, others, others])
    report = xplain(
        "report", model, frame, "--id", "cid", "--ids", "own1", *skip_all_except("shap")
    )
    assert any("not unique" in note for note in report["notes"])
    assert not find_markers(xplain)

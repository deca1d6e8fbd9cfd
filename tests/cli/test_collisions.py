"""No output replaces or deletes an input, and a run that replaces no input is not refused."""

import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.helpers.files import read_files
from tests.helpers.process import make_linear_case, run_process
from tests.workflows.report.factories import make_lending_model, skip_all_except
from xplain_cli.cli import output_paths
from xplain_cli.methods.method import Method

RULE = ["--max-share", 1]


@pytest.fixture
def inputs(xplain):
    """The paths of a classifier and its table, beside an empty output directory."""
    xplain.out.mkdir()
    return [Path(xplain.save_input(value)) for value in make_lending_model()]


@pytest.fixture
def assert_refused(xplain, monkeypatch):
    """Asserts that a command exits 2 before it computes anything or changes any file."""

    def assert_refused(*arguments):
        before = read_files(xplain.directory)
        with monkeypatch.context() as patch:
            patch.setattr(Method, "run", lambda *_: pytest.fail("the work started"))
            message = xplain.get_error(*arguments)
        assert "is the same file as" in message
        assert read_files(xplain.directory) == before
        return message

    return assert_refused


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("reasons.csv", ["reasons", "--refused", "no"]),
        ("reasons-rows.csv", ["reasons", "--refused", "no", "--format", "csv"]),
        ("shap.csv", ["shap", "--format", "csv"]),
        ("effects.csv", ["effects", "--kind", "ice", "--format", "csv"]),
        ("effects-a.png", ["effects"]),
        ("reasons.csv", ["report", "--refused", "no"]),
        ("lime.csv", ["report", "--format", "csv"]),
        ("report.html", ["report"]),
        ("check.md", ["check", *RULE]),
        (".xplain.lock", ["importance"]),
    ],
)
def test_data_with_the_name_of_an_output_is_refused(
    xplain, inputs, assert_refused, name, arguments
):
    model, data = inputs
    data = data.rename(xplain.out / name)
    assert str(data) in assert_refused(arguments[0], model, data, *arguments[1:])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("shap.csv", ["shap"]),
        ("shap-input.csv", ["shap", "--format", "csv"]),
        ("lime.csv", ["shap", "--format", "csv"]),
        ("importance.csv", ["importance", "--format", "csv"]),
        ("effects.csv", ["effects", "--format", "csv"]),
        ("report.csv", ["report", "--format", "csv", *skip_all_except("shap")]),
        ("reasons.csv", ["report", *skip_all_except("reasons")]),
        ("check.csv", ["check", *RULE, "--format", "csv"]),
    ],
)
def test_data_in_the_output_directory_is_accepted_and_kept(xplain, inputs, name, arguments):
    model, data = inputs
    data = data.rename(xplain.out / name)
    expected = data.read_bytes()
    for _ in range(2):
        xplain(arguments[0], model, data, *arguments[1:])
    assert data.read_bytes() == expected


@pytest.mark.parametrize("flag", ["--background", "--config", "--code", "--codes", "--classes"])
def test_every_file_option_is_an_input(xplain, inputs, assert_refused, flag):
    (path := xplain.out / "reasons.json").write_text("# valid TOML and Python")
    assert_refused("reasons", *inputs, flag, path)


def test_a_path_from_the_config_file_is_an_input(xplain, inputs, assert_refused):
    background = shutil.copy(inputs[1], xplain.out / "reasons.csv")
    (config := xplain.directory / "config.toml").write_text(f"background = '{background}'")
    assert_refused("reasons", *inputs, "--config", config)


def test_models_of_every_role_are_inputs(xplain, inputs, assert_refused):
    model, data = inputs
    for command in ("describe", "diff", "check", "maximize"):
        shutil.copy(model, xplain.out / f"{command}.json")
    assert_refused("describe", xplain.out / "describe.json")
    assert_refused("diff", xplain.out / "diff.json", model, data)
    assert_refused("diff", model, xplain.out / "diff.json", data)
    assert_refused("check", *inputs, "--baseline", xplain.out / "check.json")
    assert_refused("maximize", *inputs, "--generator", xplain.out / "maximize.json")


@pytest.mark.parametrize("alias", ["input link", "output link", "hard link", "directory", "dots"])
def test_aliases_of_one_file_are_recognized(xplain, inputs, assert_refused, monkeypatch, alias):
    model, data = inputs
    output = xplain.out / "reasons.csv"
    if alias == "output link":
        output.symlink_to(data)
    elif alias == "hard link":  # also how two spellings look on a case-insensitive file system
        data = data.rename(xplain.out / "Reasons.CSV")
        os.link(data, output)
    else:
        data.rename(output)
        data.symlink_to(output)
    (xplain.directory / "link").symlink_to(xplain.out)
    monkeypatch.chdir(xplain.out)
    paths = {"directory": xplain.directory / "link" / output.name, "dots": "../out/./reasons.csv"}
    assert_refused("reasons", model, paths.get(alias, data), "--refused", "no")


def test_figure_names_are_checked_in_the_spelling_that_is_written(tmp_path):
    (tmp_path / "SHAP-Beeswarm.PNG").touch()
    values = {"out": tmp_path, "format": "json", "no_plots": False}
    assert tmp_path / "shap-Beeswarm.png" in set(output_paths.list_output_paths("shap", values))


def test_standard_input_redirected_from_an_output_is_refused(xplain, inputs):
    model, data = inputs
    data = data.rename(xplain.out / "reasons.csv")
    expected = data.read_bytes()
    with data.open("rb") as stream:
        process = run_process(
            "reasons", model, "-", "--refused", "no", "--out", xplain.out, stdin=stream
        )
    assert (process.returncode, data.read_bytes()) == (2, expected)
    assert "standard input is the same file" in process.stderr


def test_a_stale_file_that_is_an_input_is_not_deleted(xplain, inputs, assert_refused):
    xplain("shap", *inputs, "--format", "csv")
    data = shutil.copy(inputs[1], xplain.out / "shap.csv")
    assert_refused("shap", inputs[0], data)


def test_a_report_does_not_delete_an_input_with_an_omitted_method(xplain, inputs, assert_refused):
    xplain("report", *inputs, "--refused", "no", *skip_all_except("reasons"))
    data = shutil.copy(inputs[1], xplain.out / "reasons.csv")
    assert_refused("report", inputs[0], data, *skip_all_except("shap"))


def test_an_undeclared_export_is_refused_at_the_commit(xplain, inputs, monkeypatch):
    monkeypatch.setattr(output_paths, "_EXPORT_NAMES", {})
    data = inputs[1].rename(xplain.out / "reasons.csv")
    before = read_files(xplain.out)
    assert "same file" in xplain.get_error("reasons", inputs[0], data, "--refused", "no")
    assert read_files(xplain.out) == before


def test_a_saved_result_is_an_input_with_its_rows_file(xplain, inputs, assert_refused):
    xplain("shap", *inputs, "--format", "csv")
    for name in ("shap.json", "shap.csv"):
        flags = ["--baseline", xplain.out, "--junit", xplain.out / name]
        assert "--junit" in assert_refused("check", *inputs, *RULE, *flags)


def test_the_directory_of_a_saved_result_can_be_the_output_directory(xplain):
    model, data = map(xplain.save_input, make_linear_case())
    expected = xplain("shap", model, data)
    for _ in range(2):
        xplain("diff", xplain.out, model, data, plots=True)
        flags = ["--baseline", xplain.out, "--junit", xplain.out / "junit.xml"]
        xplain("check", model, data, "--max-share-shift", 0.5, *flags)
    assert xplain("shap", model, data)["rows"] == expected["rows"]


@pytest.mark.parametrize("rule", [RULE, ["--not-in-top", "no such column"]])
@pytest.mark.parametrize("index", [0, 1])
def test_junit_replaces_no_input_even_when_check_fails(inputs, assert_refused, rule, index):
    assert_refused("check", *inputs, *rule, "--junit", inputs[index])


def test_junit_may_name_only_the_output_that_has_its_content(xplain, inputs):
    message = xplain.get_error("check", *inputs, *RULE, "--junit", xplain.out / "check.json")
    assert "also a file that this command writes" in message
    xplain("check", *inputs, *RULE, "--junit", xplain.out / "check.xml")


def test_only_the_files_that_an_mlflow_model_names_are_inputs(xplain, inputs, assert_refused):
    model, data = inputs
    shutil.copy(model, xplain.out / "shap.json")
    manifest = xplain.out / "MLmodel"
    manifest.write_text("flavors: {sklearn: {pickled_model: shap.json}}")
    assert_refused("shap", xplain.out, data)
    assert_refused("check", xplain.out, data, *RULE, "--junit", manifest)
    for _ in range(2):
        xplain("importance", xplain.out, data)


def test_the_files_in_a_data_directory_are_inputs(xplain, inputs, assert_refused):
    Image.new("RGB", (4, 4)).save(xplain.out / "lime.png")
    assert_refused("lime", inputs[0], xplain.out, "--preprocess", "plain")
    (xplain.out / "lime.png").unlink()
    make_lending_model()[1].to_parquet(xplain.out / "shap.parquet")
    assert_refused("shap", inputs[0], xplain.out, "--format", "parquet")


def test_images_listed_in_a_table_are_inputs(xplain, inputs, assert_refused):
    Image.new("RGB", (4, 4)).save(xplain.out / "lime.png")
    (table := xplain.directory / "images.csv").write_text("path\nout/lime.png\n")
    assert_refused("lime", inputs[0], table, "--preprocess", "plain")


def test_figures_in_a_parquet_directory_are_not_inputs(xplain, inputs):
    make_lending_model()[1].to_parquet(xplain.out / "part-0.parquet")
    for _ in range(2):
        xplain("importance", inputs[0], xplain.out, plots=True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["shap", "--format", "parquet"],
        ["shap", "--format", "csv"],
        ["reasons", "--refused", "no"],
    ],
)
def test_tables_are_not_written_into_a_parquet_directory(xplain, inputs, arguments):
    make_lending_model()[1].to_parquet(xplain.out / "part-0.parquet")
    message = xplain.get_error(arguments[0], inputs[0], xplain.out, *arguments[1:])
    assert "is inside the input directory" in message
    assert [path.name for path in xplain.out.iterdir()] == ["part-0.parquet"]


def test_figures_are_not_written_below_an_image_directory(xplain, inputs):
    Image.new("RGB", (4, 4)).save(xplain.directory / "photograph.png")
    message = xplain.get_error("lime", inputs[0], xplain.directory, "--preprocess", "plain")
    assert "is inside the input directory" in message
    assert not any(xplain.out.iterdir())

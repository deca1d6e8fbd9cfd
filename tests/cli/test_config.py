"""--config: precedence, value types and errors."""

import pytest

from tests.helpers.process import make_linear_case


@pytest.fixture
def config(tmp_path):
    def write_config(text):
        (tmp_path / "xplain.toml").write_text(text, "utf-8")
        return "--config", tmp_path / "xplain.toml"

    return write_config


def test_flags_override_the_command_table_which_overrides_the_top_level(xplain, config):
    text = "seed = 1\nsample = 4\njobs = 3\n[shap]\nsample = 5\njobs = 2\n[lime]\nseed = 9\n"
    result = xplain("shap", *make_linear_case(), "--jobs", 1, *config(text))
    options = result["run"]["options"]
    assert (options["seed"], options["sample"], options["jobs"]) == (1, 5, 1)
    assert len(result["rows"]) == 5


def test_lists_and_tables_are_repeated_flags(xplain, config):
    text = 'rows = [0, "2-3"]\ngroup = { both = ["a", "b"] }\n'
    result = xplain("shap", *make_linear_case("abc"), *config(text))
    assert [row["id"] for row in result["rows"]] == [0, 2, 3]
    assert result["features"] == ["both", "c"]


def test_a_repeated_flag_replaces_the_configs_list(xplain, config):
    result = xplain("shap", *make_linear_case(), *config("rows = [0, 1]"), "--rows", 7)
    assert [row["id"] for row in result["rows"]] == [7]


@pytest.mark.parametrize("spelling", ["no-plots", "no_plots"])
def test_boolean_keys_accept_both_spellings(xplain, config, spelling):
    outcome = xplain.run_command(
        "shap", *make_linear_case(), *config(f"{spelling} = true\nquiet = false")
    )
    assert "Wrote" in outcome.stdout
    assert not list(xplain.out.glob("*.png"))


def test_shared_key_of_another_command_is_ignored(xplain, config):
    assert xplain("surrogate", *make_linear_case(rows=300), *config('preprocess = "imagenet"'))[
        "fidelity"
    ]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("sed = 1", "unknown key 'sed'. Did you mean 'seed'?"),
        ("[shap]\nunti = 'auto'", "[shap]: unknown key 'unti'. Did you mean 'unit'?"),
        ("[lime]\nsampels = 5", "[lime]: unknown key 'sampels'"),
        ("[shpa]\nunit = 'auto'", "unknown table [shpa]. Did you mean 'shap'?"),
        ("interactions = true", "Put it under [shap]"),
        ("seed = -1", "'seed' cannot be -1"),
        ("seed = 1.5", "'seed' cannot be 1.5"),
        ("quiet = 'perhaps'", "'quiet' cannot be 'perhaps'"),
        ("format = 'xml'", "'format' cannot be 'xml'"),
        ("seed = [1, 2]", "single value"),
        ("no-plots = true\nno_plots = false", "given twice"),
        ("config = 'other.toml'", "unknown key 'config'"),
        ("seed = ", "line 1"),
    ],
)
def test_invalid_config_error_names_the_file(xplain, config, text, expected_message):
    message = xplain.get_error("shap", "model.pkl", "data.csv", *config(text + "\n"))
    assert expected_message in message
    assert "xplain.toml" in message


def test_a_missing_config_is_an_error(xplain):
    assert "absent.toml" in xplain.get_error("shap", "m", "d", "--config", "absent.toml")

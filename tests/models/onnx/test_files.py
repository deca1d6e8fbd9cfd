"""An ONNX file reads and runs nothing but itself and its own data file."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import xplain_cli
from tests.helpers.onnx_models import build_graph, make_float32_frame, save_graph
from xplain_cli.io.models import extras

FRAME = make_float32_frame(30)
WEIGHTS = np.float32([[1], [-2], [0], [3]])
EXPECTED = (FRAME - FRAME.mean()).to_numpy() * WEIGHTS.T


def build_linear_graph():
    return build_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], [None, 4], {"w": WEIGHTS})


def save_with_external_data(directory, location, holder="initializer"):
    """Save a model whose weights are at `location`, and write them there."""
    proto, tensor = build_linear_graph(), numpy_helper.from_array(WEIGHTS, "w")
    onnx.external_data_helper.set_external_data(tensor, str(location))
    tensor.ClearField("raw_data")
    del proto.graph.initializer[:]
    if holder == "initializer":
        proto.graph.initializer.append(tensor)
    elif holder == "constant":
        proto.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=tensor))
    else:
        tensor.name = "inner"
        output = helper.make_tensor_value_info("inner", tensor.data_type, [4, 1])
        body = helper.make_graph([], "body", [], [output], [tensor])
        proto.graph.initializer.append(numpy_helper.from_array(np.array(True), "flag"))
        branch = helper.make_node("If", ["flag"], ["w"], then_branch=body, else_branch=body)
        proto.graph.node.insert(0, branch)
    directory.mkdir(exist_ok=True)
    (directory / location).write_bytes(WEIGHTS.tobytes())
    return save_graph(directory, proto)


def test_format_is_detected_from_contents(tmp_path):
    path = save_graph(tmp_path, build_linear_graph(), "model.bin")
    result = xplain_cli.compute_shap_values(path, FRAME)
    assert result.method == "linear"
    np.testing.assert_allclose(result.values, EXPECTED, atol=1e-6)


def test_mlflow_directory_opens(tmp_path):
    save_graph(tmp_path, build_linear_graph())
    (tmp_path / "MLmodel").write_text("flavors: {onnx: {data: model.onnx, onnx_version: 1.9.0}}")
    result = xplain_cli.compute_shap_values(tmp_path, FRAME)
    assert not result.warnings
    np.testing.assert_allclose(result.values, EXPECTED, atol=1e-6)


@pytest.mark.parametrize("holder", ["initializer", "constant", "subgraph"])
def test_own_data_file_is_read_and_hashed(tmp_path, holder):
    path = save_with_external_data(tmp_path, "model.onnx.data", holder)
    first = xplain_cli.compute_shap_values(path, FRAME)
    (tmp_path / "model.onnx.data").write_bytes((2 * WEIGHTS).tobytes())
    second = xplain_cli.compute_shap_values(path, FRAME)
    np.testing.assert_allclose([first.values, second.values], [EXPECTED, 2 * EXPECTED], atol=1e-5)
    assert first.run.sha256["model"] != second.run.sha256["model"]


@pytest.mark.parametrize("holder", ["initializer", "constant", "subgraph"])
def test_other_file_in_directory_needs_trust(tmp_path, monkeypatch, holder):
    monkeypatch.chdir(tmp_path)  # onnxruntime would find the file here
    path = save_with_external_data(tmp_path, "weights.bin", holder)
    with pytest.raises(xplain_cli.XplainError, match=r"weights\.bin.*trust"):
        xplain_cli.compute_shap_values(path, FRAME)
    result = xplain_cli.compute_shap_values(path, FRAME, trust=True)
    np.testing.assert_allclose(result.values, EXPECTED, atol=1e-5)


@pytest.mark.parametrize("route", ["relative", "absolute", "link"])
def test_file_outside_directory_is_refused_even_with_trust(xplain, route):
    directory, outside = xplain.directory / "model", xplain.directory / "outside.bin"
    directory.mkdir()
    (directory / "model.onnx.data").symlink_to(outside)
    location = {"relative": "../outside.bin", "absolute": outside, "link": "model.onnx.data"}[route]
    path = save_with_external_data(directory, location)
    assert "outside its directory" in xplain.get_error("shap", path, FRAME, "--trust")


def test_in_memory_graph_reads_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = save_with_external_data(tmp_path, "model.onnx.data")
    with pytest.raises(xplain_cli.XplainError, match="Pass the path"):
        xplain_cli.compute_shap_values(onnx.load(path, load_external_data=False), FRAME)


def test_missing_data_file_is_named(xplain):
    path = save_with_external_data(xplain.directory, "model.onnx.data")
    (xplain.directory / "model.onnx.data").unlink()
    assert "model.onnx.data, which is missing" in xplain.get_error("shap", path, FRAME)


@pytest.mark.parametrize(
    ("domain", "operator"), [("ai.onnx.contrib", "Custom"), ("com.microsoft", "EPContext")]
)
def test_custom_operator_is_refused(xplain, domain, operator):
    proto = build_graph([helper.make_node(operator, ["x"], ["y"], domain=domain)], [None, 4])
    error = xplain.get_error("shap", save_graph(xplain.directory, proto), FRAME, "--trust")
    assert f"{domain}.{operator}" in error
    assert "no custom operators" in error


def test_truncated_file_is_refused(xplain):
    path = xplain.directory / "model.onnx"
    path.write_bytes(build_linear_graph().SerializeToString()[:-30])
    assert "does not open as a model" in xplain.get_error("shap", path, FRAME)


def test_missing_library_gets_install_command(xplain, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    error = xplain.get_error("shap", save_graph(xplain.directory, build_linear_graph()), FRAME)
    assert "pip install 'xplain-cli[onnx]'" in error


def test_unknown_opset_error_gives_the_runtime_reason(xplain):
    proto = build_linear_graph()
    proto.opset_import[0].version = 999
    error = xplain.get_error("shap", save_graph(xplain.directory, proto), FRAME)
    assert "opset" in error.partition("Upgrade onnxruntime")[0].lower()
    assert "onnxruntime_src" not in error

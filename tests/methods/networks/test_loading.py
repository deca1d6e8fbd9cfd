"""PyTorch's file formats, and the files that are rejected because they would run code."""

import json
import os
import zipfile

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from tests.helpers.images import PLAIN_PREPROCESSING, load_maps
from tests.methods.networks import architectures
from tests.methods.networks.architectures import CODE, make_linear_network


def export_network(tmp_path, network, rows, dynamic=False):
    shapes = ({0: torch.export.Dim("rows")},) if dynamic else None
    program = torch.export.export(network, (torch.rand(rows, 3, 8, 8),), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "network.pt2")
    return tmp_path / "network.pt2"


@pytest.mark.parametrize("form", ["module", "old", "weights", "checkpoint", "fixed", "dynamic"])
def test_every_format_runs_in_evaluation_mode(
    xplain, save_network, tmp_path, image_directory, image_tensor, form
):
    network, factory = architectures.Residual().train(), [*CODE, "--factory", "Residual"]
    prefixed = {f"module.{name}": value for name, value in network.state_dict().items()}
    path, flags = {
        "module": lambda: (save_network(network), CODE),
        "old": lambda: (save_network(network, _use_new_zipfile_serialization=False), CODE),
        "weights": lambda: (save_network(network.state_dict()), factory),
        "checkpoint": lambda: (save_network({"epoch": 3, "state_dict": prefixed}), factory),
        "fixed": lambda: (export_network(tmp_path, network, 2), ()),
        "dynamic": lambda: (export_network(tmp_path, network, 2, dynamic=True), ()),
    }[form]()
    result = xplain("saliency", path, image_directory, *PLAIN_PREPROCESSING, *flags)
    network.eval()(image_tensor.requires_grad_()).amax(1).sum().backward()
    np.testing.assert_allclose(
        load_maps(xplain, result), image_tensor.grad.permute(0, 2, 3, 1), atol=1e-6
    )


def test_exported_network_has_layers_and_deep_shap(xplain, tmp_path, image_directory):
    path = export_network(tmp_path, architectures.Residual().eval(), 2, dynamic=True)
    first = xplain("layers", path, image_directory, *PLAIN_PREPROCESSING)["layers"][0]
    assert list(first.values()) == ["first", "Conv2d", [4, 8, 8], 112, False]
    rows = xplain("shap", path, image_directory, *PLAIN_PREPROCESSING, "--method", "deep")["rows"]
    assert max(abs(row["completeness_error"]) for row in rows) < 1e-5


def test_loading_errors_name_required_option(xplain, save_network, image_directory):
    def get_error(saved, *flags):
        return xplain.get_error(
            "saliency", save_network(saved), image_directory, *PLAIN_PREPROCESSING, *flags
        )

    network = architectures.Residual()
    assert "Residual" in (message := get_error(network)) and "--code" in message
    assert "--factory" in get_error(network.state_dict())
    assert "'conv.weight'" in get_error(network.state_dict(), *CODE, "--factory", "Viewing")
    assert "--channels" in get_error(network, *CODE, "--channels", "grey")
    assert "--device cuda:99" in get_error(network, *CODE, "--device", "cuda:99")
    assert "not a network" in get_error(torch.zeros(2))
    dropping = nn.Sequential(nn.Flatten(), architectures.AlwaysDropping(192, 3))
    assert "from call to call" in get_error(dropping, *CODE)


def test_legacy_export_format_is_detected(xplain, tmp_path, image_directory):
    with zipfile.ZipFile(tmp_path / "old.pt2", "w") as archive:
        archive.writestr("serialized_exported_program.json", "{}")
    assert "newer torch" in xplain.get_error(
        "saliency", tmp_path / "old.pt2", image_directory, *PLAIN_PREPROCESSING
    )


class DirectoryCreator:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def rewrite_archive(path, modify_member):
    with zipfile.ZipFile(path) as archive:
        members = {name: modify_member(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("form", ["saved", "old", "sample inputs"])
def test_file_that_would_run_code_is_not_opened(
    xplain, save_network, tmp_path, image_directory, form
):
    path = save_network(
        DirectoryCreator(tmp_path / "ran"), _use_new_zipfile_serialization=form != "old"
    )
    if form == "sample inputs":
        pickled, program = path.read_bytes(), export_network(tmp_path, architectures.Residual(), 2)
        path = rewrite_archive(program, lambda name, old: pickled if name.endswith(".pt") else old)
    assert "--trust" in xplain.get_error("saliency", path, image_directory, *PLAIN_PREPROCESSING)
    assert not (tmp_path / "ran").exists()


def test_attribute_whose_state_is_code_is_not_opened(
    xplain, save_network, tmp_path, image_directory
):
    network, marker = make_linear_network(3), tmp_path / "ran"
    network.prior = stats.uniform()
    network.prior.dist._parse_arg_template += f"\nopen({str(marker)!r}, 'w').close()"
    xplain.get_error("saliency", save_network(network), image_directory, *PLAIN_PREPROCESSING)
    assert not marker.exists()


def test_trust_package_admits_a_layer_of_that_package(xplain, save_network, image_directory):
    arguments = [
        "saliency",
        save_network(architectures.Residual()),
        image_directory,
        *PLAIN_PREPROCESSING,
    ]
    assert "Residual" in xplain.get_error(*arguments)
    assert len(xplain(*arguments, "--trust-package", "tests")["rows"]) == 3


def test_export_with_python_among_its_shapes_is_not_opened(xplain, tmp_path, image_directory):
    def modify_member(name, content):
        if not name.endswith("models/model.json"):
            return content
        return json.dumps(json.loads(content)).replace('"Symbol(', '"print(1) or Symbol(')

    path = rewrite_archive(
        export_network(tmp_path, architectures.Residual(), 2, dynamic=True), modify_member
    )
    assert "print(1)" in xplain.get_error("saliency", path, image_directory, *PLAIN_PREPROCESSING)


@pytest.mark.parametrize(
    ("outputs", "end", "flags"),
    [
        (3, nn.Softmax(1), []),
        (3, nn.LogSoftmax(1), []),
        (3, nn.Identity(), ["--outputs", "logits"]),
        (1, nn.Sigmoid(), []),
        (1, nn.Identity(), ["--outputs", "logits"]),
    ],
)
def test_probabilities_match_across_output_types(
    xplain, save_network, image_directory, image_tensor, outputs, end, flags
):
    flags = [*PLAIN_PREPROCESSING, *flags, "--of", "probability", "--class", 0]
    result = xplain(
        "saliency", save_network(make_linear_network(outputs, end)), image_directory, *flags
    )
    logits = make_linear_network(outputs)(image_tensor.requires_grad_())
    probabilities = (logits.softmax(1) if outputs > 1 else 1 - logits.sigmoid())[:, 0]
    probabilities.sum().backward()
    assert [row["prediction"] for row in result["rows"]] == pytest.approx(
        probabilities.tolist(), 1e-5
    )
    np.testing.assert_allclose(
        load_maps(xplain, result), image_tensor.grad.permute(0, 2, 3, 1), atol=1e-6
    )
    assert result["warnings"] == []


def test_undeclared_outputs_get_no_softmax(xplain, save_network, image_directory, image_tensor):
    path = save_network(make_linear_network(3))
    result = xplain(
        "lime", path, image_directory, *PLAIN_PREPROCESSING, "--classes", "a,b,c", "--class", "b"
    )
    assert result["explains"] == {"unit": "score", "class": "b"}
    assert result["rows"][0]["prediction"] == pytest.approx(
        make_linear_network(3)(image_tensor)[0, 1].item(), abs=1e-6
    )
    assert "--outputs logits" in result["notes"][0]
    assert "--outputs logits" in xplain.get_error(
        "saliency", path, image_directory, *PLAIN_PREPROCESSING, "--of", "loss"
    )
    assert "2 are named" in xplain.get_error(
        "saliency", path, image_directory, *PLAIN_PREPROCESSING, "--classes", "a,b"
    )


@pytest.mark.parametrize(
    ("outputs", "end", "declared"),
    [(3, nn.Softmax(1), "logits"), (1, nn.Sigmoid(), "logits"), (3, nn.ReLU(), "probabilities")],
)
def test_inconsistent_outputs_option_is_rejected(
    xplain, save_network, image_directory, outputs, end, declared
):
    path = save_network(make_linear_network(outputs, end))
    assert "does not fit" in xplain.get_error(
        "lime", path, image_directory, *PLAIN_PREPROCESSING, "--outputs", declared
    )

"""Loading of a `torch.export` file as a module with named layers, in evaluation mode."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import torch

from xplain_cli.exceptions import InputError
from xplain_cli.io.models.unpickle_policy import UnpicklePolicy

_DATA_MEMBER = re.compile(
    r"archive_format|archive_version|byteorder|version|\.data/\w+|extra(_files)?/.*"
    r"|data/weights/weight_\d+|data/constants/tensor_\d+"
)
_SYMBOL = r"Symbol\('\w+'(, \w+=(True|False))*\)|Integer\(-?\d+\)"
_ARITHMETIC = r"(Add|Mul|Pow|FloorDiv|Mod|PythonMod|Max|Min|Equality|Unequality|\w+Than)\("
_ALLOWED_TEXT = {
    "expr_str": re.compile(rf"({_SYMBOL}|{_ARITHMETIC}|\)|, )+"),
    "target": re.compile(
        r"torch\.ops\.aten\.(?!from_file|save)\w+\.\w+|torch\.sym_\w+"
        r"|torch\.ops\.higher_order\.wrap_with_set_grad_enabled"
        r"|_operator\.(getitem|add|sub|mul|neg|floordiv|truediv|mod|pow|eq|ne|[lg][te]|and_|or_)"
    ),
    "nn_module_stack": re.compile(r"[\w.,;@<>\[\]'() ]*"),
    "guards_code": re.compile(r"(L\['\w+'\]\.size\(\)|max|min|and|or|[\d\s\[\]()=!<>+*/%,-])+"),
    "as_string": re.compile(r"[\w ,.>-]*"),
}
_NAME = re.compile(r"[\w.+@-]*")
_METADATA_KEYS = ("stack_trace", "torch_fn", "source_fn_stack", "custom", "from_node")
_BUILTIN_CONTAINERS = re.compile(r"builtins\.(tuple|list|dict)|collections\.OrderedDict|")


def load_exported(
    content: bytes, archive: zipfile.ZipFile, policy: UnpicklePolicy, device: torch.device
) -> tuple[torch.nn.Module, tuple[int, int]]:
    """Return the module and its minimum and maximum batch size."""
    unsafe_content = None if policy.trust else next(_find_unsafe_content(archive), None)
    if unsafe_content:
        raise InputError(
            f"{policy.path} holds {unsafe_content}, which a plain exported network does not and "
            "which could run code, so it was not opened. If you trust the file, pass --trust."
        )
    program = torch.export.load(io.BytesIO(content))
    if device.type != "cpu":
        from torch.export.passes import move_to_device_pass

        program = move_to_device_pass(program, device)
    for graph_module in program.graph_module.modules():  # a no_grad block is a graph of its own
        for node in graph_module.graph.nodes:
            _disable_training_mode(node)
            if node.target is torch.ops.higher_order.wrap_with_set_grad_enabled:
                node.update_arg(0, True)  # the weights are frozen, so only inputs get gradients
        graph_module.recompile()
    return torch.export.unflatten(program), _get_batch_size_range(program)


def _find_unsafe_content(archive: zipfile.ZipFile) -> Iterator[str]:
    """Describe content that torch would unpickle without restriction or evaluate as Python."""
    for info in archive.infolist():
        name = info.filename.partition("/")[2] or info.filename
        if _DATA_MEMBER.fullmatch(name):
            continue
        content = archive.read(info)
        if name.endswith(".json") and "aotinductor" not in name:
            yield from _find_unsafe_json(json.loads(content), "")
        elif not (name.endswith(".pt") and _contains_only_tensors(content)):
            yield f"the part {name!r}"


def _find_unsafe_json(value: Any, key: str) -> Iterator[str]:
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _find_unsafe_json(name, "")
            yield from _find_unsafe_json(member, name)
    elif isinstance(value, list):
        for member in value:
            yield from _find_unsafe_json(member, key)
    elif key == "use_pickle" and value:
        yield "a pickled object"
    elif key in ("in_spec", "out_spec"):
        type_names = re.findall(r'"type": "([^"]*)"', json.dumps(json.loads(value)))
        if "__enum__" in value or not all(map(_BUILTIN_CONTAINERS.fullmatch, type_names)):
            yield "inputs or outputs of a custom type"
    elif isinstance(value, str) and not _is_allowed_text(value, key):
        yield f"the text {value[:60]!r}"


def _is_allowed_text(text: str, key: str) -> bool:
    return key in _METADATA_KEYS or bool(_ALLOWED_TEXT.get(key, _NAME).fullmatch(text))


def _contains_only_tensors(content: bytes) -> bool:
    try:
        return not content or bool([torch.load(io.BytesIO(content), "cpu", weights_only=True)])
    except Exception:  # torch would retry this member with an unrestricted unpickler
        return False


def _disable_training_mode(node: Any) -> None:
    """An exported program has no `eval()`: the mode is an argument of each call."""
    schema = getattr(node.target, "_schema", None)
    names = [argument.name for argument in schema.arguments] if schema else []
    arguments = dict(zip(names, node.args, strict=False)) | dict(node.kwargs)
    if arguments.get("running_mean", True) is None:
        return
    for name, value in (("train", False), ("training", False), ("dropout_p", 0.0)):
        if name in node.kwargs:
            node.update_kwarg(name, value)
        elif name in arguments:
            node.update_arg(names.index(name), value)


def _get_batch_size_range(program: Any) -> tuple[int, int]:
    name = program.graph_signature.user_inputs[0]
    batch_dimension = (
        next(node for node in program.graph.nodes if node.name == name).meta["val"].shape[0]
    )
    if isinstance(batch_dimension, int):
        return batch_dimension, batch_dimension
    allowed = program.range_constraints[batch_dimension.node.expr]
    return max(1, int(allowed.lower)), int(min(allowed.upper, 2**31))

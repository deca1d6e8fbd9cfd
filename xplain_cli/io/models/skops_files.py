"""Loading skops files under the unpickling policy.

skops has its own list of trusted types, which includes every scikit-learn estimator whatever its
state, and no hook for a caller's policy. Its name lookup and the nodes that set state are therefore
patched while it loads, so that the same policy applies as to a pickle.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import skops.io
from skops.io._general import MethodNode, ObjectNode, PartialNode
from skops.io._sklearn import ReduceNode

from xplain_cli.io.models.blockers import BlockedError, collect_blockers
from xplain_cli.io.models.unpickle_policy import UnpicklePolicy


def load_skops(content: bytes, policy: UnpicklePolicy) -> Any:
    """Load a skops archive, reporting all the names that `policy` blocks in one error."""
    dotted_names = skops.io.get_untrusted_types(data=content)
    with collect_blockers(policy.path) as blockers:
        for dotted_name in dotted_names:
            module, _, name = dotted_name.rpartition(".")
            try:
                if module not in dotted_names:  # otherwise a method, which `get_method` checks
                    policy.find_global(module, name)
            except BlockedError as error:
                blockers += error.blockers
    with collect_blockers(policy.path), _patch_skops(policy):
        return skops.io.loads(content, trusted=dotted_names)


@contextmanager
def _patch_skops(policy: UnpicklePolicy) -> Iterator[None]:
    construct_unchecked_partial = PartialNode._construct

    def set_state(instance: Any, node: Any) -> Any:
        state = None if node.children["attrs"] is None else node.children["attrs"].construct()
        if state is not None and (state or isinstance(node, ObjectNode)):
            policy.set_state(instance, state)
        return instance

    def build_object(node: Any) -> Any:
        cls = policy.find_global(node.module_name, node.class_name)
        return set_state(cls.__new__(cls), node)

    def build_reduced_object(node: Any) -> Any:
        return set_state(
            node.children["constructor"].construct()(*node.children["args"].construct()), node
        )

    def build_method(node: Any) -> Any:
        return policy.get_method(node.children["obj"].construct(), node.children["func"])

    def build_partial(node: Any) -> Any:
        instance = construct_unchecked_partial(node)
        policy.validate_instance(instance)
        return instance

    with ExitStack() as stack:
        for node_class, construct in (
            (ObjectNode, build_object),
            (ReduceNode, build_reduced_object),
            (MethodNode, build_method),
            (PartialNode, build_partial),
        ):
            stack.enter_context(patch.object(node_class, "_construct", construct))
        # Several modules import the function by name. If it is renamed, the first lookup raises.
        import_object = skops.io._utils._import_obj
        for name, module in list(sys.modules.items()):
            if name.startswith("skops.io.") and vars(module).get("_import_obj") is import_object:
                stack.enter_context(patch.object(module, "_import_obj", policy.find_global))
        yield

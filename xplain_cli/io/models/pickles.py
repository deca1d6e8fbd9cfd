"""Loading pickle and joblib files under the unpickling policy."""

import dis
import io
import opcode
import pickle
import sys
from _compat_pickle import IMPORT_MAPPING, NAME_MAPPING
from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import IO, Any, ClassVar

import numpy as np
from joblib.numpy_pickle import NumpyArrayWrapper

from xplain_cli.io.models.blockers import BlockedError, Blocker, collect_blockers
from xplain_cli.io.models.object_state import UnsafeStateError
from xplain_cli.io.models.unpickle_policy import Placeholder, UnpicklePolicy

# The Python implementation, since the C one has no hook for the BUILD instruction.
_Unpickler: Any = pickle._Unpickler
_FOREIGN_BYTECODE = Blocker(
    "holds code compiled by another version of Python than {}, which would crash",
    sys.version.split()[0],
    "Run xplain with the Python that trained the model, or save it with named functions and pass "
    "--code FILE.",
)


def load_pickle(content: bytes, policy: UnpicklePolicy) -> Any:
    """Unpickle `content`. Objects that were dumped consecutively are returned as a tuple."""
    stream = io.BytesIO(content)
    objects: list[Any] = []
    with collect_blockers(policy.path) as blockers:
        while not objects or content.startswith(pickle.PROTO, stream.tell()):
            objects.append(
                _RestrictedUnpickler(stream, policy.find_global, policy, blockers).load()
            )
    return objects[0] if len(objects) == 1 else tuple(objects)


def load_with_pickle_module[T](
    load: Callable[[Any], T], policy: UnpicklePolicy, find_extra_global: Callable[[str, str], Any]
) -> T:
    """Call `load` with a restricted substitute for the pickle module, as `torch.load` accepts.

    `find_extra_global(module, name)` allows further names, and returns None to defer to `policy`.
    """

    def find_global(module: str, name: str) -> Any:
        value = find_extra_global(module, name)
        return policy.find_global(module, name) if value is None else value

    with collect_blockers(policy.path) as blockers:

        class Unpickler(_RestrictedUnpickler):
            def __init__(self, stream: IO[bytes], **settings: Any) -> None:
                super().__init__(stream, find_global, policy, blockers, **settings)

        module = SimpleNamespace(
            __name__="restricted_pickle",
            Unpickler=Unpickler,
            load=lambda stream, **settings: Unpickler(stream, **settings).load(),
        )
        return load(module)


class _RestrictedUnpickler(_Unpickler):
    """Continues past a blocked name with a placeholder, so that one run finds every blocker."""

    dispatch: ClassVar[dict[int, Any]] = _Unpickler.dispatch.copy()

    def __init__(
        self,
        stream: IO[bytes],
        find_global: Callable[[str, str], Any],
        policy: UnpicklePolicy,
        blockers: list[Blocker],
        **settings: Any,
    ) -> None:
        super().__init__(stream, **settings)
        self._stream = stream
        self._find_global = find_global
        self._policy = policy
        self._blockers = blockers

    def find_class(self, module: str, name: str) -> Any:
        if self.proto < 3:  # these protocols use Python 2's names
            module, name = NAME_MAPPING.get(
                (module, name), (IMPORT_MAPPING.get(module, module), name)
            )
        try:
            return self._find_global(module, name)
        except BlockedError as error:
            self._blockers += error.blockers
            return Placeholder

    def load_reduce(self) -> None:
        arguments = self.stack.pop()
        self.stack[-1] = self._call_function(self.stack[-1], arguments)

    def _instantiate(self, cls: Any, arguments: list[Any]) -> None:
        """Execute the INST and OBJ instructions, which also call any callable."""
        self.append(self._call_function(cls, arguments))

    def load_build(self) -> None:
        state = self.stack.pop()
        instance = self.stack[-1]
        try:
            self._policy.set_state(instance, state)
        except Exception as error:
            self._record_error(error)
            self._policy.validate_instance(instance)
        if isinstance(instance, NumpyArrayWrapper):
            self.stack[-1] = self._read_array(instance)

    dispatch[pickle.REDUCE[0]] = load_reduce
    dispatch[pickle.BUILD[0]] = load_build

    def _call_function(self, function: Any, arguments: Any) -> Any:
        try:
            if function is CodeType and not _is_compatible_bytecode(arguments):
                raise self._policy.build_error(_FOREIGN_BYTECODE)
            result = function(*arguments)
        except Exception as error:
            self._record_error(error)
            return Placeholder()
        self._policy.validate_instance(result)
        return result

    def _record_error(self, error: Exception) -> None:
        """Raise `error`, unless it is a blocker or may result from a placeholder."""
        if isinstance(error, BlockedError):
            self._blockers += error.blockers
        elif isinstance(error, UnsafeStateError | MemoryError) or not self._blockers:
            raise error

    def _read_array(self, wrapper: NumpyArrayWrapper) -> Any:
        """Read the array values that joblib writes into the stream after `wrapper`."""
        if wrapper.dtype.hasobject:
            # They are a nested pickle, for which joblib would check the names but not the state.
            return _RestrictedUnpickler(
                self._stream, self._find_global, self._policy, self._blockers
            ).load()
        reader = SimpleNamespace(np=np, file_handle=self._stream)
        return wrapper.read_array(reader, ensure_native_byte_order=True)


def _is_compatible_bytecode(arguments: tuple[Any, ...]) -> bool:
    """Whether each instruction is followed by as many empty cache slots as this Python gives it.

    A pickled function does not say which Python compiled it, but those counts differ between them.
    """
    if len(arguments) < 18:  # written before Python 3.11
        return False
    operations, offset = arguments[6][::2], 0
    cache_sizes = opcode._inline_cache_entries  # type: ignore[attr-defined]
    while offset < len(operations):
        operation = operations[offset]
        name = dis.opname[operation]
        cache_size = cache_sizes.get(name, 0)
        if (
            operation == 0
            or name[0] == "<"
            or any(operations[offset + 1 : offset + 1 + cache_size])
        ):
            return False
        offset += 1 + cache_size
    return offset == len(operations) and dis.opmap["RESUME"] in operations

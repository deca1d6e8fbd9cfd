"""Validating the state of allowed classes, so that none of it is executed, imported or opened.

An allowlist of names is not enough, because a few classes interpret their attributes as source
code, method names, format strings or paths. A file may allocate those classes but not construct
them, and the attributes that they interpret are validated before they are set.
"""

import ast
import copyreg
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from string import Formatter
from typing import Any

import numpy as np

type _Rule = Callable[[Any], Any]
"""Returns the value to set, which the file holds no mutable reference to, or raises ValueError."""

_RESPONSE_METHODS = {"auto", "predict", "predict_proba", "predict_log_proba", "decision_function"}
_AGGREGATIONS = {
    *("sum", "prod", "product", "min", "max", "mean", "median", "mode", "quantile", "rank"),
    *("std", "var", "sem", "skew", "kurt", "kurtosis", "count", "size", "nunique", "any", "all"),
    *("first", "last", "idxmin", "idxmax"),
}
FORMULA_MARKERS = ("restore_model_spec", "restore_design_info")
"""The keys of the state for which statsmodels evaluates a formula, by release."""
# NegativeBinomial's own `__setstate__` overrides these methods, which serve only in training.
_REBOUND_METHODS = {"statsmodels.CountModel": {"hessian", "score", "loglikeobs"}}
_TEMPLATE_NODES = (
    *(ast.Module, ast.FunctionDef, ast.arguments, ast.arg, ast.Return, ast.Tuple, ast.Name),
    *(ast.Constant, ast.Load, ast.keyword, ast.Attribute, ast.Call),
)


class UnsafeStateError(Exception):
    """`subject` is the offending class or attribute; `cause` is as in `blockers.Blocker`."""

    def __init__(self, subject: str, cause: str = "sets {}") -> None:
        super().__init__(f"the model file may not construct or set {subject} without --trust")
        self.subject, self.cause = subject, cause


def _build_name_rule(names: set[str], allow_callables: bool = False) -> _Rule:
    def validate_names(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(validate_names, value))
        is_name = isinstance(value, str) and value in names
        if is_name or value is None or (allow_callables and callable(value)):
            return value
        raise ValueError

    return validate_names


def _validate_parser_template(template: Any) -> str:
    """Accept only source that defines functions returning their arguments; scipy executes it."""
    if type(template) is not str:
        raise ValueError
    module = ast.parse(template)
    for node in ast.walk(module):
        is_other_call = isinstance(node, ast.Call) and not isinstance(node.func, ast.Attribute)
        is_other_attribute = (
            isinstance(node, ast.Attribute) and ast.unparse(node) != "self._argcheck_rvs"
        )
        if not isinstance(node, _TEMPLATE_NODES) or is_other_call or is_other_attribute:
            raise ValueError
        if isinstance(node, ast.FunctionDef) and node.decorator_list:
            raise ValueError
    return template


def _validate_attribute_path(value: Any) -> Any:
    if isinstance(value, str) and "__" in value:
        raise ValueError
    return value


def validate_format_string(value: Any) -> Any:
    """Reject fields such as `{0.f.__globals__[os]}`, which can reach any loaded module."""
    for _, field_name, format_spec, _ in Formatter().parse(value if isinstance(value, str) else ""):
        if not re.fullmatch(r"\w*", field_name or ""):
            raise ValueError
        validate_format_string(format_spec)
    return value


def _reject_formula(_: Any) -> Any:
    raise UnsafeStateError("statsmodels", "holds a statsmodels formula, which is Python code")


def _build_type_rule(base_name: str) -> _Rule:
    """Accept only instances of a class that has rules of its own, or the policy's placeholder."""

    def validate_type(value: Any) -> Any:
        cls: type = type(value)
        if {base_name, "xplain_cli.Placeholder"}.isdisjoint(list_base_names(cls)):
            raise ValueError
        return value

    return validate_type


def _validate_bins(bins: Any) -> Any:
    """Accept only real vectors as cuts, since an EBM passes their address to native code."""
    if type(bins) is list:
        return list(map(_validate_bins, bins))
    if type(bins) is dict:
        return bins
    if type(bins) is not np.ndarray or bins.ndim != 1 or bins.dtype.kind != "f":
        raise ValueError
    return bins.astype(np.float64)


def _build_constant_rule(constant: Any) -> _Rule:
    return lambda _: constant


_validate_response_method = _build_name_rule(_RESPONSE_METHODS | {"drop"})
_validate_aggregation = _build_name_rule(_AGGREGATIONS, allow_callables=True)
_NO_CACHE = {"memory": _build_constant_rule(None)}  # a directory of pickles, used only in training

# Maps `package.Class`, subclasses included, to the rule for each attribute that it interprets.
_RULES: dict[str, dict[str, _Rule]] = {
    "scipy.rv_generic": {"_parse_arg_template": _validate_parser_template},
    "sklearn._VectorizerMixin": {
        "input": _build_name_rule({"content"})
    },  # "filename" opens each value
    "sklearn._BaseStacking": {"stack_method_": _validate_response_method},
    "sklearn._BaseChain": {"chain_method_": _validate_response_method},
    "sklearn._BaseScorer": {"_response_method": _validate_response_method},
    "sklearn.BaseThresholdClassifier": {"response_method": _validate_response_method},
    "sklearn.SelectFromModel": {"importance_getter": _validate_attribute_path},
    "sklearn.RFE": {"importance_getter": _validate_attribute_path},
    "sklearn.ColumnTransformer": {"verbose_feature_names_out": validate_format_string},
    "sklearn.Pipeline": _NO_CACHE,
    "sklearn.AgglomerativeClustering": _NO_CACHE,
    "sklearn.OPTICS": _NO_CACHE,
    "category_encoders.HashingEncoder": {
        "hash_method": _build_name_rule(set(hashlib.algorithms_available)),
        "max_process": _build_constant_rule(1),  # it would start that many processes on every call
    },
    "feature_engine.MathFeatures": {"func": _validate_aggregation},
    "feature_engine.BaseForecastTransformer": {"functions": _validate_aggregation},
    "skrub.Joiner": {"_right_cols_renaming": validate_format_string},
    "interpret.EBMModel": {"bins_": _validate_bins},
    # A formula is evaluated on loading, on copying its data or sending it to a worker process,
    # and by the `predict` of results whose model has one.
    "statsmodels.ModelData": dict.fromkeys((*FORMULA_MARKERS, "formula"), _reject_formula),
    "statsmodels.Model": {"formula": _reject_formula},
    "statsmodels.Results": {"model": _build_type_rule("statsmodels.Model")},
    "statsmodels.ResultsWrapper": {"_results": _build_type_rule("statsmodels.Results")},
    # The constructors of these open files or sockets, construct any class, or set any attribute.
    "xgboost.Booster": {},
    "lightgbm.Booster": {},
    "lightgbm.LGBMModel": {},
    "scipy.rv_frozen": {},
    "types.SimpleNamespace": {},
}


@cache
def list_base_names(cls: type) -> tuple[str, ...]:
    """List `package.Class` for each class in the MRO; unlike module paths, these rarely change."""
    return tuple(f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in cls.__mro__)


@cache
def get_state_rules(cls: type) -> dict[str, _Rule] | None:
    """Return the rules by attribute, or None if `cls` needs no restriction."""
    tables = [_RULES[name] for name in list_base_names(cls) if name in _RULES]
    return {name: rule for rules in tables for name, rule in rules.items()} if tables else None


def validate_state(cls: type, state: Any) -> Any:
    """Return the state to set on an instance of `cls`, or raise UnsafeStateError."""
    rules = get_state_rules(cls)
    if rules is None:
        return state
    if type(state) is not dict:
        raise UnsafeStateError(cls.__name__, "gives {} a state that is not a dict")
    state = state.copy()
    for name in rules.keys() & state.keys():
        try:
            state[name] = rules[name](state[name])
        except ValueError, SyntaxError:
            raise UnsafeStateError(
                f"{cls.__name__}.{name}", "sets {} to a value that could run code or open files"
            ) from None
    return state


def validate_no_overrides(instance: Any) -> None:
    """Reject attributes that override methods: they could bypass a rule or redirect pickling."""
    attributes = getattr(instance, "__dict__", None)
    if not isinstance(attributes, dict):
        return
    cls: type = type(instance)
    for name in _list_method_names(cls).intersection(attributes):
        if callable(attributes[name]):
            raise UnsafeStateError(f"{cls.__name__}.{name}", "overrides the method {}")
    # The file may have supplied this very dict, and could add to it after the check.
    with suppress(AttributeError, TypeError):
        object.__setattr__(instance, "__dict__", dict(attributes))


@cache
def _list_method_names(cls: type) -> frozenset[str]:
    rebound_names = [_REBOUND_METHODS.get(base_name, ()) for base_name in list_base_names(cls)]
    return frozenset(
        name
        for base in cls.__mro__
        for name, member in vars(base).items()
        if hasattr(type(member), "__get__")
        and not hasattr(type(member), "__set__")
        and not isinstance(member, cached_property)
    ).difference(*rebound_names)


class _Allocator:
    pass


@cache
def build_allocator(cls: type) -> type:
    """Build a substitute for `cls` that can only return uninitialized instances of it.

    The file never holds `cls` itself, so it cannot call the constructor indirectly either, as
    through `functools.partial` at prediction time.
    """

    def allocate_instance(_: type, /, *arguments: Any, **keywords: Any) -> Any:
        if arguments or keywords:
            raise UnsafeStateError(cls.__name__, "calls the constructor of {}")
        return cls.__new__(cls)  # type: ignore[call-overload]

    return type(
        cls.__name__, (_Allocator,), {"__new__": allocate_instance, "__module__": cls.__module__}
    )


def reconstruct_object(cls: type, base: type, state: Any) -> Any:
    """`copyreg._reconstructor`, which pickle protocols 0 and 1 use, extended to allocators."""
    if issubclass(cls, _Allocator):
        return cls()
    return copyreg._reconstructor(cls, base, state)  # type: ignore[attr-defined]

"""The allowlist of classes and functions that a model file may refer to.

No package is allowed as a whole, since each has functions that run code or access files. A
name is looked up only in a module that these tables match, so checking it imports nothing else.

Before adding a name, read what it does with its arguments and state, on loading and on predicting.
If it executes, imports or opens any of it, or looks up a method by a stored name, it needs a rule
in `object_state.py`.
"""

import re
from importlib import import_module
from typing import Any
from zoneinfo import ZoneInfo

from xplain_cli.io.models.object_state import list_base_names, validate_format_string

# Maps a module pattern to the allowed names in the matching modules.
_ALLOWED_NAMES = {
    "builtins": "abs bool bytearray bytes complex dict float frozendict frozenset int len list max "
    "min object range round set slice str sum tuple Ellipsis",
    "copyreg": "__newobj__ __newobj_ex__",
    "_codecs": "encode",
    "collections": "Counter OrderedDict defaultdict deque",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "functools": "partial",
    "_?operator": "itemgetter",
    "pathlib(._local)?": "PurePath PurePosixPath PureWindowsPath",
    "array": "array _array_reconstructor",
    "fractions": "Fraction",
    "fnmatch": "fnmatchcase",
    "uuid": "UUID",
    "zoneinfo": "ZoneInfo",
    "dateutil.relativedelta": "relativedelta",
    "dateutil._common": "weekday",
    "dateutil.tz.tz": "tzoffset tzutc",
    "frozendict(._frozendict(_py)?|.core)?": "frozendict",
    "re": "_compile",
    "types": "SimpleNamespace",
    "pytz": "_UTC _p",
    "joblib.numpy_pickle": "NumpyArrayWrapper",
    "numpy": "dtype ndarray matrix recarray record poly1d amax amin argmax argmin around array "
    "asarray ascontiguousarray average clip column_stack concatenate cumsum diff hstack max mean "
    "median min nan_to_num nanmax nanmean nanmedian nanmin nanstd nansum prod ravel reshape round "
    "squeeze std sum transpose var vectorize where",
    r"numpy._?core.(multiarray|_multiarray_umath|numeric)": "_reconstruct scalar _frombuffer",
    "numpy._core._internal": "_convert_to_stringdtype_kwargs",
    "numpy.polynomial.polynomial": "Polynomial",
    "numpy.ma(.core)?": "MaskedArray MaskedConstant _mareconstruct",
    r"numpy.random(._\w+|.mtrand|.bit_generator)?": "__randomstate_ctor __bit_generator_ctor "
    "__generator_ctor MT19937 PCG64 PCG64DXSM Philox SFC64 RandomState Generator SeedSequence "
    "__pyx_unpickle_SeedSequence",
    r"scipy.sparse(.\w+)?": "bsr_array bsr_matrix coo_array coo_matrix csc_array csc_matrix "
    "csr_array csr_matrix dia_array dia_matrix dok_array dok_matrix lil_array lil_matrix",
    r"scipy.interpolate.\w+": "BSpline _BSpline interp1d PPoly CubicSpline PchipInterpolator",
    "scipy._(lib|external).array_api_compat.numpy._aliases": "asarray",
    "scipy.optimize._optimize": "OptimizeResult",
    "scipy.optimize._lbfgsb_py": "LbfgsInvHessProduct",
    r"scipy.spatial._c?kdtree": "cKDTree KDTree",
    "scipy.stats._distn_infrastructure": "rv_frozen rv_continuous_frozen rv_discrete_frozen "
    "rv_sample _ShapeInfo",
    r"pandas(.arrays|.core(.\w+)+|._libs(.\w+)+)?": "DataFrame Series BlockManager "
    "SingleBlockManager _unpickle_block new_block Index RangeIndex MultiIndex CategoricalIndex "
    "DatetimeIndex IntervalIndex TimedeltaIndex _new_Index _new_DatetimeIndex _new_IntervalIndex "
    "Categorical CategoricalDtype DatetimeArray DatetimeTZDtype TimedeltaArray IntervalArray "
    "IntervalDtype Interval StringArray ArrowStringArray StringDtype BooleanArray BooleanDtype "
    "IntegerArray FloatingArray Int8Dtype Int16Dtype Int32Dtype Int64Dtype Float32Dtype "
    "Float64Dtype NA _unpickle_timestamp _timedelta_unpickle _nat_unpickle "
    "__pyx_unpickle_NDArrayBacked __pyx_unpickle_IntervalMixin get_dummies to_datetime to_numeric "
    "UInt8Dtype UInt16Dtype UInt32Dtype UInt64Dtype Period PeriodArray PeriodDtype PeriodIndex "
    "ArrowDtype ArrowExtensionArray ArrowStringArrayNumpySemantics StringArrayNumpySemantics "
    "NumpyExtensionArray NumpyEADtype SparseArray SparseDtype IntIndex BlockIndex DateOffset",
    "pyarrow.lib": "_restore_array chunked_array py_buffer type_for_alias scalar field schema "
    "_reconstruct_table _reconstruct_record_batch binary decimal128 decimal256 dictionary "
    "large_list list_ map_ struct timestamp",
    "sklearn.metrics._scorer": "_Scorer _PassthroughScorer _MultimetricScorer _CurveScorer "
    "_PredictScorer _ProbaScorer _ThresholdScorer positive_likelihood_ratio "
    "negative_likelihood_ratio",
    "sklearn.utils.validation": "check_array",
    "sklearn.impute._iterative": "_ImputerTriplet",
    "sklearn.utils._bunch": "Bunch",
    "sklearn.utils._encode": "MissingValues _nandict",
    "sklearn.utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
    "sklearn.compose._column_transformer": "make_column_selector _RemainderColsList",
    "sklearn.calibration": "_CalibratedClassifier",
    "sklearn.multiclass": "_ConstantPredictor",
    "sklearn.cluster._birch": "_CFNode _CFSubcluster",
    "sklearn.cluster._bisect_k_means": "_BisectingTree",
    r"sklearn.cluster._k?_?means\w*": "_kmeans_single_lloyd _kmeans_single_elkan",
    "sklearn.tree._tree": "Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
    "sklearn.neighbors._(kd|ball)_tree": "newObj KDTree KDTree32 KDTree64 BallTree BallTree32 "
    "BallTree64",
    "sklearn.preprocessing._function_transformer": "_identity",
    "sklearn.preprocessing._data": "binarize maxabs_scale minmax_scale normalize scale",
    "sklearn.feature_selection._(univariate_selection|mutual_info)": "chi2 f_classif f_regression "
    "r_regression mutual_info_classif mutual_info_regression",
    "xgboost.core": "Booster",
    "xgboost.callback": "EarlyStopping EvaluationMonitor",
    "lightgbm.basic": "Booster",
    "catboost.core": "CatBoost CatBoostClassifier CatBoostRegressor CatBoostRanker",
    "interpret.glassbox._ebm._ebm": "ExplainableBoostingClassifier ExplainableBoostingRegressor "
    "DPExplainableBoostingClassifier DPExplainableBoostingRegressor",
    "statsmodels.base.data": "ModelData PandasData PatsyData FormulaicData",
    "statsmodels.base.elastic_net": "RegularizedResults RegularizedResultsWrapper",
    "statsmodels.regression.linear_model": "OLS WLS GLS OLSResults RegressionResults "
    "RegressionResultsWrapper",
    "statsmodels.regression.quantile_regression": "QuantReg QuantRegResults",
    "statsmodels.robust.robust_linear_model": "RLM RLMResults RLMResultsWrapper",
    "statsmodels.robust.scale": "HuberScale",
    "statsmodels.genmod.generalized_linear_model": "GLM GLMResults GLMResultsWrapper",
    "statsmodels.discrete.discrete_model": "Logit Probit MNLogit Poisson NegativeBinomial "
    "NegativeBinomialP GeneralizedPoisson LogitResults ProbitResults "
    + " ".join(
        f"{prefix}{kind}Results{suffix}"
        for prefix in ("", "L1")
        for kind in (
            *("Binary", "Multinomial", "Count", "Poisson", "NegativeBinomial"),
            *("NegativeBinomialP", "GeneralizedPoisson"),
        )
        for suffix in ("", "Wrapper")
    ),
    "statsmodels.stats.sandwich_covariance": "weights_bartlett weights_uniform",
    "skrub._table_vectorizer": "ShortReprDict _created_by_predicate",
    "skrub._utils": "LRUDict",
    "skrub._matching": "Matching OtherNeighbor RandomPairs SelfJoinNeighbor",
    "skrub._dataframe._common": "fill_nulls is_any_date is_bool is_categorical is_duration "
    "is_float is_integer is_numeric is_object is_string",
    "skrub.selectors._base": "All And Cols Filter Inv NameFilter Or Sub XOr",
    "skrub.selectors._selectors": "_cardinality_below _has_dtype _null_count_check _regex",
}
# Modules without side effects: the classes and public functions that they define are allowed.
_NUMERIC_MODULES = (
    r"(sklearn.)?_loss(.(_loss|loss|link))?|sklearn.linear_model._sgd_fast"
    r"|sklearn.gaussian_process.kernels|sklearn.model_selection._split"
    r"|sklearn.metrics.(_classification|_regression|_ranking|_dist_metrics|pairwise)"
    r"|sklearn.metrics.cluster._(un)?supervised"
    r"|statsmodels.genmod.families.(family|links|varfuncs)|statsmodels.robust.norms"
)
_UFUNC_MODULES = r"numpy(._?core.(umath|_multiarray_umath))?|scipy.special(._(special_)?ufuncs)?"
# Maps a module pattern to the base class, as `package.Class`, whose subclasses are allowed.
_ALLOWED_BASE_CLASSES = {
    r"(sklearn|imblearn)(.(?!tests|datasets|externals|utils|conftest|setup|__|_build)\w+)+"
    r"|(xgboost|lightgbm).sklearn": "sklearn.BaseEstimator",
    "category_encoders.(backward_difference|basen|binary|cat_boost|count|count_target|glmm|gray"
    "|hashing|helmert|james_stein|leave_one_out|m_estimate|multi_hot|one_hot|ordinal|polynomial"
    "|quantile_encoder|rankhot|sum_coding|target_encoder|woe|wrapper)": "sklearn.BaseEstimator",
    "feature_engine.(_prediction|creation|datetime|discretisation|encoding|imputation|outliers"
    "|pipeline|preprocessing|scaling|selection|text|timeseries.forecasting|transformation"
    r"|wrappers).[a-z]\w*": "sklearn.BaseEstimator",
    # Not _data_ops, whose learners hold cloudpickled code, nor the encoders that download a model.
    "skrub._(agg_joiner|apply_to_cols|apply_to_each_col|apply_to_sub_frame|cat_encoder|check_input"
    "|clean_categories|clean_null_strings|datetime_encoder|drop_similar|drop_uninformative"
    "|duration_to_float|gap_encoder|interpolation_joiner|joiner|minhash_encoder|multi_agg_joiner"
    "|select_cols|session_encoder|similarity_encoder|squashing_scaler|string_encoder"
    "|table_vectorizer|to_categorical|to_datetime|to_float|to_str|utils)": "sklearn.BaseEstimator",
    "scipy.stats._(continuous|discrete)_distns": "scipy.rv_generic",
    # The results of statistical tests, which only store their fields.
    "scipy.stats.(_stats_py|_morestats|_mannwhitneyu|contingency)": "builtins.tuple",
    "numpy.dtypes": "numpy.dtype",
    "pandas._libs.tslibs.offsets": "pandas.BaseOffset",
    "polars.datatypes.classes": "polars.DataType",
}
_DISTRIBUTION_METHODS = "pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf rvs"
# Maps `package.Class` to the bound methods of its instances that a file may contain.
_ALLOWED_METHODS = {
    "sklearn.BaseEstimator": "transform inverse_transform predict predict_proba decision_function",
    # statsmodels 0.14 keeps these among the settings of its optimizer.
    "statsmodels.DiscreteModel": "_check_perfect_pred cov_params_func_l1",
    "scipy.rv_frozen": _DISTRIBUTION_METHODS,
    # A distribution holds vectorized forms of these private methods.
    "scipy.rv_generic": f"{_DISTRIBUTION_METHODS} _entropy _cdf_single _ppf_single _mom0_sc "
    "_mom1_sc",
}
# The `str` methods are used as tokenizers, and ZoneInfo is pickled through `_unpickle`.
_ALLOWED_CLASS_METHODS = ((str, "lower split strip"), (ZoneInfo, "_unpickle"))


def is_allowed_global(module: str, name: str) -> bool:
    """Whether a model file may refer to `module.name` without being trusted.

    Raises ImportError or AttributeError where a library that would be allowed lacks the name.
    """
    if not name.isidentifier():  # a dotted name reaches methods, and whatever a module imports
        return False
    if any(
        name in names.split() and _match_module(pattern, module)
        for pattern, names in _ALLOWED_NAMES.items()
    ):
        return True
    if _match_module(_UFUNC_MODULES, module):
        import numpy as np

        value = _import_global(module, name)
        return isinstance(value, np.ufunc) or _is_subclass(value, "numpy.generic")
    if _match_module(_NUMERIC_MODULES, module):
        value = _import_global(module, name)
        is_public = not name.startswith("_") or name.startswith("__pyx_unpickle_")
        is_definition = isinstance(value, type) or (callable(value) and is_public)
        return is_definition and _match_module(
            _NUMERIC_MODULES, getattr(value, "__module__", None) or ""
        )
    for pattern, base_name in _ALLOWED_BASE_CLASSES.items():
        if _match_module(pattern, module):
            value = _import_global(module, name)
            # A module also holds the classes that it imports.
            return _is_subclass(value, base_name) and (
                _match_module(pattern, value.__module__)
                or is_allowed_global(value.__module__, value.__name__)
            )
    return False


def is_allowed_method(owner: Any, name: str) -> bool:
    """Whether a model file may contain `getattr(owner, name)` without being trusted."""
    if isinstance(owner, type):
        return any(owner is cls and name in names.split() for cls, names in _ALLOWED_CLASS_METHODS)
    if type(owner) is str and name == "format":
        try:
            validate_format_string(owner)
        except ValueError:
            return False
        return True
    owner_class: type = type(owner)
    return any(
        name in _ALLOWED_METHODS.get(base, "").split() for base in list_base_names(owner_class)
    )


def _match_module(pattern: str, module: str) -> bool:
    return re.fullmatch(pattern.replace(".", r"\."), module) is not None


def _import_global(module: str, name: str) -> Any:
    # scikit-learn's compiled losses call their module `_loss`.
    return getattr(import_module("sklearn._loss._loss" if module == "_loss" else module), name)


def _is_subclass(value: Any, base_name: str) -> bool:
    return isinstance(value, type) and base_name in list_base_names(value)

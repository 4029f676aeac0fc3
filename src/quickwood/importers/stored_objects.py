"""Files that hold a Python object: .skops, which names its classes, and pickles, which may run any code."""

import importlib
import importlib.util
import io
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from quickwood.errors import DamageError, ModelError, QuickwoodError
from quickwood.forest.arrays import require
from quickwood.importers import files
from quickwood.importers.libraries import first_line
from quickwood.importers.releases import require_readable
from quickwood.system.silence import recorded

# What forests and the estimators around them are made of, beyond the types that skops itself trusts.
MODEL_PARTS = re.compile(
    r"""
    sklearn\.tree\._tree\.Tree
    | sklearn\.ensemble\._hist_gradient_boosting\.(predictor\.TreePredictor | binning\._BinMapper)
    | sklearn\._loss\.(_loss | loss | link)\.[A-Z]\w+
    | sklearn\.calibration\._(CalibratedClassifier | SigmoidCalibration | TemperatureScaling)
    | sklearn\.(multiclass\._ConstantPredictor | utils\._bunch\.Bunch)
    | sklearn\.compose\._column_transformer\.(make_column_selector | _RemainderColsList)
    | sklearn\.metrics\.(_scorer\._\w*Scorer | _(classification | ranking | regression)\.[a-z]\w+)
    | sklearn\.model_selection\.(_split\.[A-Z]\w+ | _search_successive_halving\.Halving\w+)
    | sklearn\.feature_selection\._(univariate_selection | mutual_info)\.(chi2 | \w+_(classif | regression))
    | sklearn\.utils\.(validation\.check_array | _metadata_requests\.(Method)?MetadataRequest)
    | xgboost\.(core\.Booster | sklearn\.XGB\w+)
    | lightgbm\.(basic\.Booster | sklearn\.LGBM\w+)
    | catboost\.core\.CatBoost\w*
    | collections\.OrderedDict | functools\.partial | numpy\.dtype
    """,
    re.VERBOSE,
)
FIT_AGAIN = "load it with the release that saved it, or fit it again"
SAME_PACKAGES = "copy it again, or install the packages that wrote it"


def open_if_stored(source: object, trust_pickle: bool) -> object:
    """Return what a .skops file or a trusted pickle holds; any other source as it is."""
    if not isinstance(source, files.ModelFile):
        return source
    kind = files.format_of(source)
    if not (kind.may_be_skops or (kind.may_be_pickle and trust_pickle)):
        return source
    with recorded() as caught:
        held = _load_skops(source, trust_pickle) if kind.may_be_skops else _unpickle(source)
    for warning in {str(it.message): it for it in caught}.values():
        # scikit-learn tells only in a warning which release wrote a file.
        if written_by := getattr(warning.message, "original_sklearn_version", None):
            require_readable(files.name_of(source), "sklearn", str(written_by))
        warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)
    is_path = isinstance(held, str | os.PathLike)
    require(
        not is_path,
        f"{files.name_of(source)} holds a {type(held).__name__}, not a model; store the fitted model itself",
    )
    return held


@contextmanager
def refusing_damage(source: object) -> Iterator[None]:
    """An object that came from a file may have any attributes at all."""
    try:
        yield
    except DamageError as error:
        raise ModelError(f"{error}; {FIT_AGAIN}") from None
    except QuickwoodError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"this {type(source).__name__} is damaged, or is from another release of its library: {error}; "
            f"{FIT_AGAIN}"
        ) from error


def _unpickle(path: files.ModelFile) -> object:
    # joblib reads both kinds, but a plain pickle must not need it.
    loader = importlib.import_module("joblib" if importlib.util.find_spec("joblib") else "pickle")
    try:
        with io.BytesIO(path.data) if isinstance(path, files.Contents) else Path(path).open("rb") as file:
            return loader.load(file)
    except Exception as error:  # The file's own code may raise anything.
        raise ModelError(
            f"cannot unpickle {files.name_of(path)}: {type(error).__name__}: {error}; {SAME_PACKAGES}"
        ) from error


def _load_skops(path: files.ModelFile, trusts_all: bool) -> object:
    name, data = files.name_of(path), files.read_bytes(path)
    require(b"schema.json" in data, f"{name} is a zip archive, but not a whole .skops file; unpack it")
    try:
        import skops.io
    except ImportError:
        raise ModelError(f"{name} is a .skops file; pip install 'quickwood[skops]'") from None
    try:
        types = skops.io.get_untrusted_types(data=data)
        unknown = [kind for kind in types if not MODEL_PARTS.fullmatch(kind)]
        if trusts_all or not unknown:
            return skops.io.loads(data, trusted=types)
    except Exception as error:  # Each class restores itself, and raises what it likes.
        raise ModelError(
            f"skops cannot load {name}: {type(error).__name__}: {first_line(error)}; {SAME_PACKAGES}"
        ) from error
    raise ModelError(f"{name} uses {', '.join(unknown[:5])}, which could run any code. " + files.TRUST)

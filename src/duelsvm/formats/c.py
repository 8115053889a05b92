"""A model as one C99 file. The code is in `templates/`, and this file adds the numbers."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.functions import ABSOLUTE_DISTANCE, DOT, SQUARED_DISTANCE, function_of
from duelsvm.formats.portable import FloatType, Portable, input_type, padded_entries
from duelsvm.models.limits import Use
from duelsvm.strategies.pairwise import RESOLUTION
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.table.schema import Input

MAX_STACK_BYTES = 4 * 2**20
MAX_TEXT_BYTES = 4095  # the longest string that C99 promises
C_TYPES = {np.float32: "float", np.float64: "double"}
# What each feature adds to a relation.
TERMS = {DOT: "x * z", SQUARED_DISTANCE: "(x - z) * (x - z)", ABSOLUTE_DISTANCE: "fabs(x - z)"}

_DECLARED = re.compile(
    r"^static [^=(\[]*?(\w+)[(\[]"  # a function or an array
    r"|^(?:typedef .*)?\} (\w+);"  # a type
    r"|^#define (\w+)",
    re.MULTILINE,
)
_ENUM = re.compile(r"^enum \{(.*?)\};", re.MULTILINE | re.DOTALL)
_COMMENT_OR_WORD = re.compile(r"/\*.*?\*/|^#error[^\n]*|\w+", re.MULTILINE | re.DOTALL)


def _quoted(text: str) -> str:
    """Write a string literal. All but the plainest bytes are octal, so none can act as code."""
    written = text.encode(errors="backslashreplace")
    if b"\0" in written or len(written) > MAX_TEXT_BYTES:
        raise ValueError(f"The name {text[:40]!r} is too long for a C string, or has a NUL in it.")
    escaped = re.sub(rb"[^\w .,:=+()\[\]-]", lambda found: b"\\%03o" % found[0][0], written)
    return f'"{escaped.decode()}"'


def _input_name(described: Input) -> str:
    """Name an input by its column and its coding, as in ``town = Bern`` or ``embedding[3]``."""
    forms = {"column": "{}", "equals": " = {}", "item": "[{}]"}
    return "".join(forms.get(key, " ({})").format(value) for key, value in described.items())


def _initialiser(values: ArrayLike) -> str:
    """Write an array's braces, with the fewest digits that give each number back exactly."""
    values = np.asarray(values)
    if not values.size:
        return "{0}"  # C has no empty arrays.
    words = values.ravel().astype(str).tolist()
    if values.dtype == np.float32:
        words = [f"{word}f" for word in words]
    elif values.dtype == np.float64 and np.isinf(values).any():
        words = [word.replace("inf", "HUGE_VAL") for word in words]
    per_line = max(1, 96 // (2 + max(map(len, words))))
    lines = (", ".join(words[at : at + per_line]) for at in range(0, len(words), per_line))
    return "{\n    " + ",\n    ".join(lines) + "\n}"


def _rounded(values: Array, dtype: FloatType) -> Array:
    """Round to the stored type. Compilers warn of a literal that is too small for it."""
    return np.where(np.abs(values) < np.finfo(dtype).tiny, 0, values).astype(dtype)


def _with_prefix(code: str, prefix: str) -> str:
    """Rename all that is declared at file scope, so that several exports can share a C file."""
    names = {"".join(groups) for groups in _DECLARED.findall(code)}
    names.update(re.findall(r"(\w+) =", " ".join(_ENUM.findall(code))))
    return _COMMENT_OR_WORD.sub(
        lambda found: f"{prefix}_{found[0]}" if found[0] in names else found[0], code
    )


def _render(name: str, **values: Any) -> str:
    """Fill in the templates, and give their names the model's prefix."""
    # Arrays and users' text must not be renamed, so marks hold their places until that is done.
    literals = []

    def marking(write: Callable[[Any], str]) -> Callable[[Any], str]:
        def mark(value: Any) -> str:
            literals.append(write(value))
            return f"@{len(literals) - 1}@"

        return mark

    templates = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(quoted=marking(_quoted), braces=marking(_initialiser))
    code = _with_prefix(templates.get_template("model.c").render(name=name, **values), name)
    return re.sub(r"@(\d+)@", lambda found: literals[int(found[1])], code)


def to_c(model: BaseEstimator, name: str = "model", *, dtype: DTypeLike | None = None) -> str:
    """Write a model as one C99 file, which allocates nothing and needs only ``math.h``.

    Parameters
    ----------
    model : SVC, NPSVC, SVMSearchCV or Pipeline
        Fitted, with a built-in kernel and any strategy. A pipeline is one that `save` can write.
    name : str, default="model"
        The start of every name: letters, digits and underscores.
    dtype : {numpy.float32, numpy.float64}, default=None
        Whether rows and probabilities are ``float`` or ``double``. None is ``float``, unless that
        could change answers, as with a timestamp. Then it is ``double``, and a warning says so.

    Returns
    -------
    str
        The source of ``int NAME_predict(const float *row)``, which gives the class's index in
        ``NAME_classes``. The comment at its top lists the rest.
    """
    flat = Portable(model, Use.C)
    return c_source(flat, input_type(dtype, flat, Use.C), name)


def c_source(flat: Portable, real: FloatType, name: str) -> str:
    """Do the work of `to_c`, once the type is chosen."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,47}", name):
        raise ValueError(
            f"The name must be a letter and then up to 47 letters, digits or underscores: {name!r}."
        )
    referee = flat.referee

    # A call's stack holds doubles for the features, the planes and the classes.
    n_classes = len(flat.classes)
    stack = 8 * (len(flat.shift) + len(flat.biases) + 3 * n_classes) + 256
    if referee.definition.finisher is not None:  # radag's matching
        stack += 4 * n_classes**2 + 150 * n_classes
    if stack > MAX_STACK_BYTES:
        raise ValueError(
            f"A prediction would take {stack >> 20} MiB of stack; the limit is "
            f"{MAX_STACK_BYTES >> 20}. So many classes need strategy 'ovr' or a tree."
        )

    # Number the operations' arrays, so that no two share a name.
    operations = []
    step_arrays: dict[str, Array] = {}
    for number, operation in enumerate(flat.operations, 1):
        names = {key: f"{key}_{number}" for key in operation.arrays}
        operations.append(operation.c.format(**names))
        step_arrays |= {names[key]: array for key, array in operation.arrays.items()}

    function = function_of(flat.kernel)
    by_vector = flat.coefficients.T.tocsr()
    stored = np.float32 if flat.suits_float32 else np.float64
    places, vectors = None, flat.vectors
    if sp.issparse(vectors):
        places, vectors = padded_entries(vectors)
    return _render(
        name,
        real=C_TYPES[real],
        stored=C_TYPES[stored],
        stack=math.ceil(stack / 1024),
        model=flat,
        referee=referee,
        play=next(key for key, strategy in STRATEGIES.items() if strategy is referee.definition),
        kernel=function.name,
        term=TERMS[function.relation],
        kernel_value=str(function.c).format(**flat.kernel._asdict()),
        operations=operations,
        step_arrays=step_arrays,
        fills_gaps=any("fill" in operation.arrays for operation in flat.operations),
        helpers=sorted({operation.c_helper for operation in flat.operations} - {""}),
        classes=list(map(str, flat.classes)),
        inputs=list(map(_input_name, flat.inputs)),
        vectors=_rounded(vectors, stored),
        places=places,
        by_vector=by_vector,
        coefficients=_rounded(by_vector.data, stored),
        costs=np.rint(referee.errors * RESOLUTION).astype(np.int64),
    )

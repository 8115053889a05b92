"""A model as one C99 file. The code is in `templates/`, and this file adds the numbers."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.functions import ABSOLUTE_DISTANCE, DOT, SQUARED_DISTANCE, function_of
from duelsvm.formats.portable import Portable, input_type, portable
from duelsvm.models.limits import Use
from duelsvm.strategies.radag import RESOLUTION
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.table.intake import Input
from duelsvm.table.steps import Operation

# Giving every name at file scope the model's prefix, so that exports can share a C file.


_DECLARED = re.compile(
    r"^static [^=(\[]*?(\w+)[(\[]|^(?:typedef .*)?\} (\w+);|^#define (\w+)", re.MULTILINE
)
_ENUM = re.compile(r"^enum \{(.*?)\};", re.MULTILINE | re.DOTALL)
_COMMENT_OR_WORD = re.compile(r"/\*.*?\*/|^#error[^\n]*|\w+", re.MULTILINE | re.DOTALL)


class Literals:
    """Keeps arrays and users' text out of the code while it is renamed."""

    def __init__(self) -> None:
        self._texts: list[str] = []

    def held(self, write: Callable[[Any], str]) -> Callable[[Any], str]:
        """Wrap a template's filter, so that it writes only a mark."""

        def mark(value: Any) -> str:
            self._texts.append(write(value))
            return f"@{len(self._texts) - 1}@"

        return mark

    def put_back(self, code: str) -> str:
        """Replace the marks."""
        return re.sub(r"@(\d+)@", lambda found: self._texts[int(found[1])], code)


def with_prefix(code: str, prefix: str) -> str:
    """Rename the static functions and arrays, the types, the constants and the macros."""
    names = {"".join(groups) for groups in _DECLARED.findall(code)}
    names.update(re.findall(r"(\w+) =", " ".join(_ENUM.findall(code))))
    return _COMMENT_OR_WORD.sub(lambda it: f"{prefix}_{it[0]}" if it[0] in names else it[0], code)


# Filling the C templates in with a model's arrays.


# What each feature adds to a relation.
TERMS = {
    DOT: "features[k] * vector[k]",
    SQUARED_DISTANCE: "(features[k] - vector[k]) * (features[k] - vector[k])",
    ABSOLUTE_DISTANCE: "fabs(features[k] - vector[k])",
}
MAX_STACK_BYTES = 4 * 2**20
MAX_TEXT_BYTES = 4095  # the longest string that C99 promises


def _quoted(text: str) -> str:
    """Write a string literal. All but the plainest bytes are octal, so none can act as code."""
    written = text.encode(errors="backslashreplace")
    if b"\0" in written or len(written) > MAX_TEXT_BYTES:
        raise ValueError(f"The name {text[:40]!r} is too long for a C string, or has a NUL in it.")
    escaped = re.sub(rb"[^\w .,:=+()\[\]-]", lambda found: b"\\%03o" % found[0][0], written)
    return f'"{escaped.decode()}"'


def _input_name(described: Input) -> str:
    forms = {"equals": " = {}", "item": "[{}]", "date": " ({})", "percent": " ({})"}
    codings = (form.format(described[key]) for key, form in forms.items() if key in described)
    return str(described["column"]) + "".join(codings)


def _initialiser(values: Any) -> str:
    """Write an array's braces, with the fewest digits that give each number back exactly."""
    values = np.asarray(values)
    if not values.size:
        return "{0}"  # C has no empty arrays.
    words = values.ravel().astype(str).tolist()
    if values.dtype == np.float32:
        words = [f"{word}f" for word in words]
    step = max(1, 96 // (2 + max(map(len, words))))
    lines = (", ".join(words[at : at + step]) for at in range(0, len(words), step))
    return "{\n    " + ",\n    ".join(lines) + "\n}"


def _stored(values: Array, dtype: Any) -> Array:
    """Round to the stored type. Compilers warn of a literal that is too small for it."""
    return np.where(np.abs(values) < np.finfo(dtype).tiny, 0, values).astype(dtype)


def _numbered(operations: list[Operation]) -> tuple[list[str], dict[str, Array]]:
    """Give the operations' expressions and arrays, under names that no two share."""
    expressions, arrays = [], dict[str, Array]()
    for number, operation in enumerate(operations, 1):
        names = {name: f"{name}_{number}" for name in operation.arrays}
        expressions.append(operation.c.format(**names))
        arrays |= {names[name]: array for name, array in operation.arrays.items()}
    return expressions, arrays


def _stack_bytes(model: Portable) -> int:
    n_classes, has_matching = len(model.classes), model.referee.definition.finisher is not None
    matching = 4 * n_classes**2 + 150 * n_classes if has_matching else 0
    return 8 * (len(model.shift) + len(model.biases) + 3 * n_classes) + matching + 256


def to_c(model: Any, name: str = "model", *, dtype: Any = np.float32) -> str:
    """Write a model as one C99 file, which allocates nothing and needs only ``math.h``.

    Parameters
    ----------
    model : SVC, NPSVC, SVMSearchCV or Pipeline
        Fitted, with a built-in kernel and any strategy. A pipeline is one that `save` can write.
    name : str, default="model"
        The start of every name: letters, digits and underscores.
    dtype : {numpy.float32, numpy.float64}, default=numpy.float32
        Whether rows and probabilities are ``float`` or ``double``.

    Returns
    -------
    str
        The source of ``int NAME_predict(const float *row)``, which gives the class's index in
        ``NAME_classes``. The comment at its top lists the rest.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,47}", name):
        raise ValueError(
            f"The name must be a letter and then up to 47 letters, digits or underscores: {name!r}."
        )
    flat = portable(model, Use.C)
    real = "float" if input_type(dtype, flat, Use.C) == np.float32 else "double"
    if (stack := _stack_bytes(flat)) > MAX_STACK_BYTES:
        raise ValueError(
            f"A prediction would take {stack >> 20} MiB of stack; the limit is "
            f"{MAX_STACK_BYTES >> 20}. So many classes need strategy 'ovr' or a tree."
        )
    templates = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    literals = Literals()
    templates.filters.update(quoted=literals.held(_quoted), braces=literals.held(_initialiser))
    function, (operations, step_arrays) = function_of(flat.kernel), _numbered(flat.operations)
    by_vector, referee = flat.coefficients.T.tocsr(), flat.referee
    stored = np.float32 if flat.suits_float32 else np.float64
    code = templates.get_template("model.c").render(
        name=name,
        real=real,
        stored="float" if stored == np.float32 else "double",
        stack=-(-stack // 1024),
        model=flat,
        referee=referee,
        play=next(key for key, it in STRATEGIES.items() if it is referee.definition),
        kernel=function.name,
        term=TERMS[function.relation],
        kernel_value=str(function.c).format(**flat.kernel._asdict()),
        operations=operations,
        step_arrays=step_arrays,
        helpers=sorted({it.c_helper for it in flat.operations} - {""}),
        classes=list(map(str, flat.classes)),
        inputs=list(map(_input_name, flat.inputs)),
        vectors=_stored(flat.vectors, stored),
        by_vector=by_vector,
        coefficients=_stored(by_vector.data, stored),
        costs=np.rint(referee.errors * RESOLUTION).astype(np.int64),
    )
    return literals.put_back(with_prefix(code, name))

"""Speeding up code that uses scikit-learn's `SVC`, with no change to it.

Run ``python -m duelsvm.accel SCRIPT``, call `install`, or in IPython ``%load_ext duelsvm.accel``.
"""

import builtins
import logging
import multiprocessing.spawn
import pkgutil
import runpy
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import joblib
import numpy as np
import scipy.sparse as sp
import sklearn.svm
from joblib.parallel import LokyBackend

import duelsvm
from duelsvm.core.arrays import Array, Matrix

__all__ = ["install"]

logger = logging.getLogger(__name__)

_ORIGINAL: Any = sklearn.svm.SVC
_PREPARATION_DATA = multiprocessing.spawn.get_preparation_data
_PASSED_ON = ("C", "kernel", "degree", "coef0", "shrinking", "tol", "cache_size")


@cache
def _log_once(reason: str) -> None:
    logger.warning("duelsvm.accel leaves %s to scikit-learn.", reason)


class SVC(_ORIGINAL):  # type: ignore[misc]
    # scikit-learn still checks the input, and settles gamma, the class weights and the ties. Only
    # its calls to LIBSVM are replaced, so if it renames those, fits are slow but not wrong.
    __doc__ = _ORIGINAL.__doc__
    _duels: Any = None

    def _obstacle(self, y: Array, weights: Array) -> str | None:
        """Name what we would not do as LIBSVM does."""
        totals = np.bincount(y.astype(int), weights if len(weights) else None) * self.class_weight_
        obstacles = {
            "probability=True": getattr(self, "probability", False) not in (False, "deprecated"),
            "a callable kernel": callable(self.kernel),
            "the sigmoid kernel": self.kernel == "sigmoid",
            "gamma=0": self._gamma == 0 and self.kernel in ("rbf", "poly"),  # or overflow
            "max_iter": self.max_iter != -1,
            "negative weights": (weights < 0).any(),
            "a class with no weight": not (totals > 0).all(),
        }
        return next((name for name, applies in obstacles.items() if applies), None)

    def _fit_duels(self, X: Matrix, y: Array, weights: Array) -> duelsvm.SVC:
        return duelsvm.SVC(
            **{name: getattr(self, name) for name in _PASSED_ON},
            gamma=self._gamma,
            max_iter=2**31 - 1,  # Like LIBSVM, go on however badly the features are scaled.
            class_weight=dict(enumerate(self.class_weight_)),
            decision_function_shape="ovo",
            break_ties=False,
        ).fit(X, y.astype(int), weights if len(weights) else None)

    def _dense_fit(self, X: Matrix, y: Array, weights: Array, *rest: Any, **named: Any) -> None:
        self._duels = None
        obstacle = self._obstacle(y, weights)
        if not obstacle:
            try:
                ours = self._fit_duels(X, y, weights)
            except (
                ValueError
            ) as error:  # scikit-learn took the input, so a limit of ours refused it.
                obstacle = f"what duelsvm refuses ({error})"
        if obstacle:
            _log_once(obstacle)
            fit = super()._sparse_fit if self._sparse else super()._dense_fit
            fit(X, y, weights, *rest, **named)
            return

        self._duels = ours

        # Set what LIBSVM would, with its signs, which scikit-learn turns for two classes.
        sign = -1 if len(self.classes_) == 2 else 1
        as_matrix: Callable[[Matrix], Matrix] = np.asarray
        if self._sparse:
            wants_arrays = sklearn.get_config().get("sparse_interface") == "sparray"
            as_matrix = sp.csr_array if wants_arrays else sp.csr_matrix
        self.support_ = ours.support_
        self._n_support = ours.n_support_
        self.support_vectors_ = as_matrix(ours.support_vectors_)
        self.dual_coef_ = sign * as_matrix(ours.dual_coef_)
        self.intercept_ = sign * ours.intercept_
        self.fit_status_ = ours.fit_status_
        self._num_iter = ours.n_iter_.astype(np.int32)
        self._probA = self._probB = np.empty(0)

    _sparse_fit = _dense_fit

    def _dense_predict(self, X: Matrix) -> Any:
        if self._duels is None:
            return super()._sparse_predict(X) if self._sparse else super()._dense_predict(X)
        return self._duels.predict(X)

    _sparse_predict = _dense_predict

    def _decision_function(self, X: Any) -> Any:
        if self._duels is None:
            return super()._decision_function(X)
        return self._duels.decision_function(self._validate_for_predict(X))

    def _get_coef(self) -> Matrix:
        if self._duels is None:
            return super()._get_coef()
        # Far from the origin, a sum of the support vectors loses digits that the intercept needs.
        return type(self.dual_coef_)(self._duels.coef_) if self._sparse else self._duels.coef_


def _start_worker(initializer: Callable[..., None] | None, *arguments: Any) -> None:
    _replace()
    if initializer:
        initializer(*arguments)


class _Workers(LokyBackend):  # type: ignore[misc]
    """joblib's usual processes, each of which installs the accelerator as it starts."""

    def configure(self, *arguments: Any, **options: Any) -> Any:
        given = getattr(self, "backend_kwargs", {}) | options
        options["initargs"] = given.get("initializer"), *given.get("initargs", ())
        options["initializer"] = _start_worker
        return super().configure(*arguments, **options)


@dataclass
class _Call:
    """A call that is made by unpickling it."""

    function: Callable[..., None]
    arguments: tuple[object, ...] = ()

    def __reduce__(self) -> tuple[Callable[..., None], tuple[object, ...]]:
        return self.function, self.arguments


def _preparation_data(name: str) -> dict[str, object]:
    """Add the accelerator to what a spawned process unpickles before it imports the script."""
    data = _PREPARATION_DATA(name)
    find_duelsvm = _Call(multiprocessing.spawn.prepare, ({"sys_path": data["sys_path"]},))
    return data | {"duelsvm": [find_duelsvm, _Call(_replace)]}


def _replace() -> None:
    sklearn.svm.SVC = SVC
    joblib.register_parallel_backend("loky", _Workers)
    multiprocessing.spawn.get_preparation_data = _preparation_data
    if "forkserver" in multiprocessing.get_all_start_methods():
        multiprocessing.set_forkserver_preload([])  # or the server would import the script first


def install() -> None:
    """Make ``sklearn.svm.SVC`` train and predict by duelsvm, here and in worker processes.

    Call it before anything imports that class by name. A warning lists the modules that have.
    """
    _replace()
    early = [
        name
        for name, module in list(sys.modules.items())
        if not name.startswith("sklearn.")
        and getattr(module, "__file__", None) != __file__
        and any(value is _ORIGINAL for value in list(getattr(module, "__dict__", {}).values()))
    ]
    if early:
        warnings.warn(
            f"SVC was imported before duelsvm.accel was installed, so it is still scikit-learn's "
            f"own in {', '.join(early)}. Install the accelerator first.",
            stacklevel=2,
        )


def load_ipython_extension(_: object) -> None:
    """Serve ``%load_ext duelsvm.accel``."""
    install()


def _run_script(script: str) -> None:
    """Run a file, a folder or an archive as the main module."""
    path = str(Path(script).absolute())
    is_package = pkgutil.get_importer(path) is not None
    if not sys.flags.safe_path:
        sys.path[0] = path if is_package else str(Path(path).resolve().parent)
    if is_package or path.endswith(".pyc"):
        runpy.run_path(path, run_name="__main__")
        return
    # Not by runpy, which gives `sys.argv[0]` and `__file__` the same value.
    loader = SourceFileLoader("__main__", path)
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins)
    exec(loader.source_to_code(loader.get_data(path), path), vars(main))


def _run(arguments: list[str]) -> None:
    """Run a script or a module, as Python would."""
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[1:] if is_module else arguments
    if not sys.argv or not (is_module or Path(sys.argv[0]).exists()):
        cause = f"There is no script {sys.argv[0]}. " if sys.argv else ""
        sys.exit(f"{cause}Usage: python -m duelsvm.accel (SCRIPT | -m MODULE) [ARGUMENTS]")
    install()
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        _run_script(sys.argv[0])


if __name__ == "__main__":
    # Run the importable copy of this module, so that pickles and workers can find its classes.
    from duelsvm import accel

    accel._run(sys.argv[1:])

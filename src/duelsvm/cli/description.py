"""A model in a few lines, for the commands that make or read one."""

from typing import Any

from duelsvm.estimators.cells.classifier import CellClassifier
from duelsvm.estimators.imported import ImportedSVC
from duelsvm.estimators.open_set import OpenSetClassifier
from duelsvm.estimators.parts import take_apart
from duelsvm.estimators.queries import count_fitted_rows, referee_of, settings_of, svms_in
from duelsvm.io.data.cells import listed

SCALINGS = {
    "minmax": "scaled to [-1, 1]",
    "standard": "standardised",
    "none": "not scaled",
    "scalers": "scaled by scikit-learn's scalers",
}


def _number(value: Any) -> str:
    return f"{value:g}" if isinstance(value, (int, float)) else str(value)


def _settings(model: Any) -> str:
    svm = settings_of(model)
    is_imported = isinstance(svm, ImportedSVC)
    settings = ["SVC" if is_imported else type(svm).__name__, f"{svm.kernel} kernel"]
    if not is_imported:
        settings.append(f"C={_number(svm.C)}")
    if svm.kernel not in ("linear", "precomputed"):
        settings.append(f"gamma={_number(model.gamma_)}")
    if svm.kernel == "poly":
        settings.append(f"degree={svm.degree}")
    if svm.membership:
        settings.append("density memberships")
    if hasattr(model, "predict_proba"):
        settings.append("probabilities")
    return ", ".join(settings)


def _size(model: Any) -> str:
    svms = svms_in(model)
    n_duels = sum(referee_of(svm).n_duels for svm in svms)
    n_vectors = sum(len(svm.support_) for svm in svms)
    kind = "shared" if svms and take_apart(svms[0]).is_compressed else "support"
    short = ", some stopped short" * any(svm.fit_status_ for svm in svms)
    return f"{n_duels:,} duel{'s' * (n_duels != 1)}, {n_vectors:,} {kind} vectors{short}"


def describe(encoder: Any, model: Any) -> dict[str, str]:
    """Sum up a model."""
    data = f"{model.n_features_in_:,} features"
    if isinstance(model, ImportedSVC):
        data += ", from LIBSVM"
    else:
        data = f"{count_fitted_rows(model):,} rows, {data}"
    target = f" in {encoder.target_!r}" if getattr(encoder, "target_", None) else ""
    facts = {
        "Data": data + (f", {SCALINGS[encoder.scale]}" if encoder else ""),
        "Classes": f"{len(model.classes_):,}{target}: {listed(model.classes_)}",
        "Model": _settings(model),
        "Strategy": f"{settings_of(model).strategy}, {_size(model)}",
    }
    if isinstance(model, CellClassifier):
        sizes = model.cell_sizes_
        facts["Cells"] = f"{len(sizes):,}, of {sizes.min():,} to {sizes.max():,} rows"
    if isinstance(model, OpenSetClassifier):
        facts["Refuses"] = (
            f"unfamiliar rows as {model.unknown_label_!r}, and about "
            f"{100 * model.reject_rate:g}% of known ones"
        )
    return facts

"""A model in a few lines, for the commands that make or read one."""

from typing import Any

from duelsvm.models.cell_models import Cells
from duelsvm.table.pipeline import intake_of, kind_of, unwrap
from duelsvm.table.values import listed
from duelsvm.training.parts import UNKNOWN, Parts


def _number(value: Any) -> str:
    return f"{value:g}" if isinstance(value, (int, float)) else str(value)


def _settings(classifier: Any, is_imported: bool) -> str:
    svm, function = classifier._svm, classifier._settings().function
    settings = ["SVC" if is_imported else type(svm).__name__, f"{function.name} kernel"]
    if not is_imported:
        settings.append(f"C={_number(svm.C)}")
    if function.scale_gamma:
        settings.append(f"gamma={_number(classifier.gamma_)}")
    if function.has_degree:
        settings.append(f"degree={svm.degree}")
    if svm.membership:
        settings.append("density memberships")
    if hasattr(classifier, "predict_proba"):
        settings.append("probabilities")
    return ", ".join(settings)


def _size(svms: list[Parts]) -> str:
    n_duels = sum(svm.referee.n_duels for svm in svms)
    n_vectors = sum(len(svm.machine.support) for svm in svms)
    kind = "shared" if any(svm.is_compressed for svm in svms) else "support"
    short = ", some stopped short" * any(svm.fit_status for svm in svms)
    return f"{n_duels:,} duel{'s' * (n_duels != 1)}, {n_vectors:,} {kind} vectors{short}"


def _rows(fitted: Any) -> str:
    if isinstance(fitted, Cells):
        return f"{fitted.shape_fit[0]:,} rows"
    (svm,) = fitted.svms
    is_bound = svm.class_sizes is not None and UNKNOWN in svm.class_sizes  # an old model, updated
    return f"{'up to ' * is_bound}{svm.n_rows:,} rows"


def describe(model: Any) -> dict[str, str]:
    """Sum up a model, with its steps."""
    whole = unwrap(model)
    classifier, fitted = whole.classifier, whole.classifier._record
    is_imported, target = any(svm.has_spare_column for svm in fitted.svms), intake_of(whole).target
    features = f"{classifier.n_features_in_:,} features"
    data = [features, "from LIBSVM"] if is_imported else [_rows(fitted), features]
    data += dict.fromkeys(kind_of(step).describe(step) for _, step in whole.steps)
    classes = classifier.classes_
    facts = {
        "Data": ", ".join(data),
        "Classes": f"{len(classes):,}{f' in {target!r}' if target else ''}: {listed(classes)}",
        "Model": _settings(classifier, is_imported),
        "Strategy": f"{classifier._svm.strategy}, {_size(fitted.svms)}",
    }
    if (costs := classifier._costs) is not None:
        named = [
            f"{label} {cost:g}" for label, cost in zip(classes, costs, strict=True) if cost != 1
        ]
        facts["Answers"] = (
            f"by cost times probability; a miss costs {', '.join(named)}, and any other 1"
            if named
            else "the most probable class"
        )
    if hasattr(classifier, "cell_sizes_"):
        sizes = classifier.cell_sizes_
        facts["Cells"] = f"{len(sizes):,}, of {sizes.min():,} to {sizes.max():,} rows"
    if hasattr(classifier, "unknown_label_"):
        facts["Refuses"] = (
            f"unfamiliar rows as {classifier.unknown_label_!r}, and about "
            f"{100 * classifier.reject_rate:g}% of known ones"
        )
    return facts

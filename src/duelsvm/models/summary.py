"""A whole model in words: what it is, and what it remembers of its training."""

from collections import Counter
from collections.abc import Mapping

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from duelsvm.models.cells import CellClassifier
from duelsvm.models.classifier import Classifier
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.logistic import KernelLogistic
from duelsvm.models.open_set import OpenSetClassifier
from duelsvm.table.pipeline import is_registered, kind_of, schema_of, unwrap
from duelsvm.table.scalers import SCALES
from duelsvm.table.values import listed
from duelsvm.training.parts import UNKNOWN

KEPT_IMPORTANCES = 100  # The leading ones do, and a table of words may have a million.
LEADING_COLUMNS = 6
COLUMNS_SHOWN = 30  # Beyond it, the commonest kind of column is only counted.

# The colours are the notebook's own. Its classes keep MathJax from reading $ as mathematics.
_HTML = """
{% set left = "text-align: left; vertical-align: top; padding: 2px 12px 2px 0" %}
<div class="tex2jax_ignore mathjax_ignore" style="max-width: 60em; overflow-wrap: anywhere">
<p><b>A fitted duelsvm model</b></p>
<table>
{% for title, line in facts.items() %}
<tr><th style="{{ left }}; white-space: nowrap">{{ title }}</th>
<td style="{{ left }}">{{ line }}</td></tr>
{% endfor %}
</table>
{% if columns %}
<details {{ "open" if columns|length <= 15 }}>
<summary style="cursor: pointer">The columns{{ ", and how much each matters" if shares }}</summary>
<table>
{% for name, use in columns.items() %}
<tr><th style="{{ left }}">{{ name }}</th><td style="{{ left }}">{{ use }}</td>
{% if name in shares %}
{% set width = (10 * shares[name] / shares.values()|max)|round(2) %}
<td style="{{ left }}; white-space: nowrap">
<span style="display: inline-block; width: {{ width }}em; height: .7em; background: #1f6fb2"></span>
{{ percent(shares[name]) }}</td>
{% else %}<td></td>{% endif %}</tr>
{% endfor %}
</table>
</details>
{% endif %}
</div>
"""


def can_describe(model: BaseEstimator) -> bool:
    """Tell whether a model is fitted, and all of its parts are of kinds that the package knows."""
    try:
        whole = unwrap(model)
    except NotFittedError:
        return False
    is_fitted = isinstance(whole.classifier, Classifier) and hasattr(whole.classifier, "classes_")
    return is_fitted and all(is_registered(step) for _, step in whole.steps)


def _settings(classifier: Classifier, is_imported: bool) -> str:
    svm = classifier._svm
    assert isinstance(svm, KernelClassifier)
    function = svm._settings().function
    settings = ["SVC" if is_imported else type(svm).__name__, f"{function.name} kernel"]
    if getattr(svm, "loss", None) == "squared_hinge":
        settings.insert(1, "squared hinge")
    if not is_imported:  # LIBSVM's file does not say.
        settings.append(f"C={svm.C}" if isinstance(svm.C, str) else f"C={svm.C:g}")
    if function.scale_gamma:
        settings.append(f"gamma={classifier.gamma_:g}")
    if function.has_degree:
        settings.append(f"degree={svm.degree}")
    if svm.membership:
        settings.append("density memberships")
    if hasattr(classifier, "predict_proba"):
        settings.append("probabilities")
    return ", ".join(settings)


def describe(model: BaseEstimator) -> dict[str, str]:
    """Sum up a fitted model, with its steps, as titles and their lines."""
    whole = unwrap(model)
    classifier = whole.classifier
    svms = classifier._record.svms
    is_imported = any(svm.has_spare_column for svm in svms)

    n_rows = f"{classifier._record.shape_fit[0]:,} rows"
    if not isinstance(classifier, CellClassifier):
        (svm,) = svms
        n_rows = f"{svm.n_rows:,} rows"
        if svm.class_sizes is not None and UNKNOWN in svm.class_sizes:  # an old model, updated
            n_rows = f"up to {n_rows}"
    features = f"{classifier.n_features_in_:,} features"
    data = [features, "from LIBSVM"] if is_imported else [n_rows, features]
    steps = dict.fromkeys(kind_of(step).describe(step) for _, step in whole.steps)
    if len(steps) > 1:
        steps.pop(SCALES["none"], None)  # A later step does the scaling.
    target = schema_of(whole).target_
    where = f" in {target!r}" if target else ""

    n_duels = sum(svm.referee.n_duels for svm in svms)
    n_vectors = sum(len(svm.machine.support) for svm in svms)
    has_basis = isinstance(classifier, KernelLogistic) or any(svm.is_compressed for svm in svms)
    kind = "shared" if has_basis else "support"
    size = f"{n_vectors:,} {kind} vectors"
    if any(svm.fit_status for svm in svms):
        size += ", some stopped short"

    facts = {
        "Data": ", ".join([*data, *steps]),
        "Classes": f"{len(classifier.classes_):,}{where}: {listed(classifier.classes_)}",
        "Model": _settings(classifier, is_imported),
    }
    if len(classifier.classes_) == 2:  # Every strategy then plays the same duel.
        facts["Size"] = size
    else:
        facts["Strategy"] = f"{classifier._svm.strategy}, {n_duels:,} duels, {size}"
    if classifier._named_costs:
        costs = ", ".join(f"{label} {cost:g}" for label, cost in classifier._named_costs.items())
        facts["Answers"] = f"by cost times probability; a miss costs {costs}, and any other 1"
    elif classifier._costs is not None:
        facts["Answers"] = "the most probable class"
    if isinstance(classifier, CellClassifier):
        sizes = classifier.cell_sizes_
        facts["Cells"] = f"{len(sizes):,}, of {sizes.min():,} to {sizes.max():,} rows"
    if isinstance(classifier, OpenSetClassifier):
        facts["Refuses"] = (
            f"unfamiliar rows as {classifier.unknown_label_!r}, and about "
            f"{100 * classifier.reject_rate:g}% of known ones"
        )
    return facts


def leading(importances: Mapping[str, float]) -> dict[str, float]:
    """Give the importances that a model keeps, the largest first."""
    return dict(sorted(importances.items(), key=lambda item: -item[1])[:KEPT_IMPORTANCES])


def _percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.01 else f"{share:.0%}"


def what_matters(importances: Mapping[str, float]) -> str:
    """Name the first few of some importances."""
    first = list(importances.items())[:LEADING_COLUMNS]
    return ", ".join(f"{name} {_percent(share)}" for name, share in first)


def briefly(uses: Mapping[str, str]) -> dict[str, str]:
    """Say what became of each column. Of many, those of the commonest kind are only counted."""
    if len(uses) <= COLUMNS_SHOWN:
        return dict(uses)
    ((commonest, count),) = Counter(uses.values()).most_common(1)
    others = {name: use for name, use in uses.items() if use != commonest}
    return others | {f"the other {count:,}": commonest}


def aligned(facts: Mapping[str, str]) -> str:
    """Write titles and their lines as two columns."""
    width = max(map(len, facts))
    return "\n".join(f"{title:<{width}}  {line}" for title, line in facts.items())


def as_text(model: BaseEstimator, **more_facts: str) -> str:
    """Write a model's summary."""
    origin = unwrap(model).origin
    text = aligned(describe(model) | (origin.findings or {}) | more_facts)
    if not origin.columns:
        return text
    columns = {f"  {name}": use for name, use in origin.columns.items()}
    return f"{text}\n\nColumns\n{aligned(columns)}"


def as_html(model: BaseEstimator) -> str:
    """Write a model's summary for a notebook. Users' text is escaped."""
    import jinja2

    origin = unwrap(model).origin
    shares = origin.importances or {}
    uses = origin.columns or {}
    ranked = dict.fromkeys([*list(shares)[:COLUMNS_SHOWN], *uses])
    template: jinja2.Template = jinja2.Template(_HTML, autoescape=True, trim_blocks=True)
    return template.render(
        facts=describe(model) | (origin.findings or {}),
        columns={name: uses.get(name, "") for name in ranked},
        shares=shares,
        percent=_percent,
    )

"""What ``duelsvm train`` says of its model: for people, and for scripts."""

from collections import Counter
from typing import Any

from duelsvm.cli.description import describe
from duelsvm.search.metrics import Metric
from duelsvm.workflow.request import Result
from duelsvm.workflow.shrinking import Size

SMALL_TABLE = 300  # rows
LEADING_COLUMNS = 6
COLUMNS_SHOWN = 30  # Beyond it, plain numbers are only counted.


def column_lines(uses: dict[str, str]) -> dict[str, str]:
    """Say what became of each column."""
    if len(uses) <= COLUMNS_SHOWN:
        return uses
    commonest, count = Counter(uses.values()).most_common(1)[0]
    others = {name: use for name, use in uses.items() if use != commonest}
    return others | {f"the other {count:,}": commonest}


def _size(size: Size, metric: Metric) -> str:
    room = f"{size.bytes / 1e6:,.1f} MB" if size.bytes >= 1e6 else f"{size.bytes / 1e3:.0f} kB"
    return f"{size.vectors:,} vectors, {room}, {metric.show(size.score)}"


def _count_rows(result: Result) -> int:
    return int(result.model[-1]._record.shape_fit[0])


def facts(result: Result, output: str) -> dict[str, str]:
    """Give the lines for people."""
    lines, metric, n_rows = describe(result.model), result.metric, _count_rows(result)
    cv = (tuning := result.tuning) and tuning.score
    show, words, roles = metric.show, metric.words, result.request.roles
    words = f"weighted {words}" if roles.weight and metric.takes_weights() else words
    split_by = " by time" if roles.time else " by group" if roles.groups else ""
    if tuning and tuning.score.value == tuning.score.value:  # It is NaN if time ran out at once.
        of_all = f" of {tuning.n_splits + tuning.n_skipped}" * bool(tuning.n_skipped)
        how = f"cross-validated {words} ({tuning.n_splits}{of_all} folds{split_by})"
        if tuning.n_splits == 1 and result.request.is_auto:
            how = f"validated {words} (one split{split_by})"
        text = f"{show(tuning.score.value)} {how}"
        if tuning.n_rows < n_rows:
            text += f", measured on a sample of {tuning.n_rows:,} rows"
        names = (
            ["warp, kernel, C", "gamma"]
            if result.request.is_auto
            else sorted(result.request.to_tune)
        )
        if tuned := " and ".join(names):
            lines["Tuned"] = f"{tuned} over {tuning.n_settings} settings: {text}"
        else:
            lines["Score"] = text
    if result.importances:
        leading = list(result.importances.items())[:LEADING_COLUMNS]
        lines["Matters"] = ", ".join(
            f"{name} {share:.{int(share < 0.01)}%}" for name, share in leading
        )
    if result.test:
        lines["Test"] = (
            f"{show(result.test.value)} {words} on {result.n_test_rows:,} rows, "
            f"held out{split_by} before any tuning ({metric.show_interval(result.test.interval)})"
        )
    if result.nested:
        lines["Nested"] = (
            f"{show(result.nested.value)} {words}, with all tuning repeated inside outer folds"
            f"{split_by} ({metric.show_interval(result.nested.interval)})"
        )
    elif "Tuned" in lines and n_rows < SMALL_TABLE:
        lines["Note"] = "on so few rows, the best of many settings flatters; --nested does not"
    if result.sizes:
        before, after = (_size(size, metric) for size in result.sizes)
        rows = "test rows" if result.test else "training rows, so use --test-size to judge it"
        lines["Compressed"] = f"from {before} to {after} {words} on the {rows}"
    if result.refused is not None:
        lines["Refused"] = f"{result.refused:.2%} of the test rows; the score leaves that aside"
    scores = {"in the folds": cv, "on the test rows": result.test}
    if not cv:
        scores["in the folds"] = result.nested
    if baselines := [f"{show(it.baseline)} {where}" for where, it in scores.items() if it]:
        lines["Baseline"] = f"{metric.constant_answer} gets {' and '.join(baselines)}"
    if result.advice:
        lines["Advice"] = result.advice
    rows = f"the {n_rows:,} rows that were not held out" if result.test else f"all {n_rows:,} rows"
    return lines | {"Saved": f"{output}, fitted on {rows}"}


def fields_for_scripts(result: Result, output: str) -> dict[str, Any]:
    """Give the fields of ``--json``."""
    tuning, test, classifier = result.tuning, result.test, result.model[-1]
    found: dict[str, Any] = {
        "scoring": result.metric.name,
        "weighted": bool(result.request.roles.weight) and result.metric.takes_weights(),
        "cv_score": tuning and tuning.score.value,
        "cv_baseline": tuning and tuning.score.baseline,
        "cv_rows": tuning and tuning.n_rows,
        "fitted_rows": _count_rows(result),
        "advice": result.advice,
    }
    if test:
        found |= {
            "test_score": test.value,
            "test_baseline": test.baseline,
            "test_interval": test.interval,
            "test_rows": result.n_test_rows,
        }
    if nested := result.nested:
        found |= {
            "nested_score": nested.value,
            "nested_baseline": nested.baseline,
            "nested_interval": nested.interval,
        }
    if result.request.costs:
        found["costs"] = result.request.costs
    if result.refused is not None:
        found["test_refused"] = result.refused
    if result.sizes:
        before, after = (size._asdict() for size in result.sizes)
        found["compression"] = {"before": before, "after": after}
    params = {"C": classifier._svm.C} | ({"gamma": classifier.gamma_} if classifier.gamma_ else {})
    if result.importances:
        params |= {"kernel": classifier._svm.kernel} | (tuning.params if tuning else {})
        found["importance"] = result.importances
    return found | {"params": params, "columns": result.column_uses, "model": output}


def record(result: Result, command: str) -> dict[str, str]:
    """Give what a report needs so that the training can be repeated."""
    return {"Command": command} | describe(result.model)

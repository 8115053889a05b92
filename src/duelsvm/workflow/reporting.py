"""The report on a model that was just trained."""

from duelsvm.evaluation.reports import write_report
from duelsvm.workflow.request import Result


def report_training(result: Result, record: dict[str, str], path: str) -> None:
    """Report on the test rows, or else on the outer folds' rows."""
    roles = result.request.roles
    how = " They are later than the rows trained on." if roles.time else ""
    how = f" No {roles.groups} was on both sides." if roles.groups else how
    if result.test:
        source = "They were held out before any tuning, so the model has never seen them."
    else:
        source = (
            f"They are out-of-fold rows: training was repeated {len(result.held_out)} times, "
            "tuning and all, and each row was answered by a model that had not seen it."
        )
    write_report(result.held_out, result.metric, source + how, record, path)

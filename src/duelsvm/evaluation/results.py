"""The outcome of a comparison, and what can be concluded from it."""

from duelsvm.evaluation.measurements import Measurements
from duelsvm.io.atomic import PathLike, replacing


class Comparison(Measurements):
    """What `compare` measured.

    Attributes
    ----------
    folds : DataFrame
        A row for each data set, method and fold. Times are in seconds, and methods that share
        duels each show the time of the shared fit. `duels` is the mean played for a row.
    metric : str
        The column of `folds` that `scores`, the verdict and the report go by.
    record : tuple of (str, str)
        What it takes to repeat the run: data, methods, metric, folds, seed, grid and versions.
    """

    def report(self, path: PathLike) -> None:
        """Write the verdict, tables and figures as one self-contained HTML file."""
        from duelsvm.evaluation.reports.comparison_report import render_report

        page = render_report(self)
        with replacing(path, text=True) as file:
            file.write(page)

"""The scikit-learn classifiers: their parameters, their checks and their fitted attributes.

The command line reads these constants for its help, so this file must not import NumPy.
"""

from importlib import import_module
from typing import Any, NamedTuple

CELL_SIZE = 8000
MAX_VECTORS = 10_000  # The work of compression grows with their cube.

# The public class that each of the command line's learners trains.
LEARNERS = {"svm": "SVC", "npsvm": "NPSVC"}
# The parameters that only one learner takes, each with that learner.
OWN_PARAMETERS = {"epsilon": "npsvm", "C_band": "npsvm", "plane_distance": "npsvm"}


class KernelEstimator(NamedTuple):
    """Where to find an estimator. The command line reads this for its help, so it stays light."""

    module: str
    class_name: str
    """Also its type in a model file."""
    learner: str | None = None
    """Its name for ``--learner``, if the command line can train it."""
    own_parameters: tuple[str, ...] = ()
    """The parameters that have a flag, but that not every learner takes."""

    def load(self) -> Any:
        """Import the class."""
        return getattr(import_module(self.module), self.class_name)


KERNEL_ESTIMATORS = (
    KernelEstimator("duelsvm.models.svc", "SVC", "svm"),
    KernelEstimator(
        "duelsvm.models.svc", "NPSVC", "npsvm", ("epsilon", "C_band", "plane_distance")
    ),
    KernelEstimator("duelsvm.models.svc", "ImportedSVC"),
)

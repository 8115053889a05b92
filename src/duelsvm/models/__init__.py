"""The scikit-learn classifiers: their parameters, their checks and their fitted attributes.

The command line reads these constants for its help, so this file must not import NumPy.
"""

BASIS_SIZE = 1500
CELL_SIZE = 8000
LOSSES = ("hinge", "squared_hinge")
MAX_VECTORS = 10_000  # The work of compression grows with their cube.

# The public class that each of the command line's learners trains.
LEARNERS = {"svm": "SVC", "npsvm": "NPSVC", "logistic": "KernelLogistic"}
# The parameters that only one learner takes, each with that learner.
OWN_PARAMETERS = {"loss": "svm", "epsilon": "npsvm", "C_band": "npsvm", "plane_distance": "npsvm"}

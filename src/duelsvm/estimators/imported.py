"""The classifier that a LIBSVM model file is read into."""

from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from duelsvm.core.arrays import Matrix
from duelsvm.core.kernels.layout import squared_norms
from duelsvm.core.sparse import canonical, resized
from duelsvm.estimators.svc import SVC
from duelsvm.pickling import public
from duelsvm.training.parts import Parts


@public
class ImportedSVC(SVC):
    """An `SVC` read from LIBSVM, whose files do not say how many features there are.

    It takes rows of any width. Its support vectors have one more column than they use, all 0,
    and whatever a row has beyond theirs is folded into that one, which keeps distances right.
    """

    _reads_any_width: ClassVar = True
    first_index = 1

    def _adopt(self, fitted: Parts) -> None:
        super()._adopt(fitted)
        self.first_index = fitted.first_index

    def _check_rows(self, X: Any) -> Any:
        if not self._fitted.has_spare_column:  # It has been fitted again since.
            return super()._check_rows(X)
        X = canonical(sp.csr_array(check_array(X, accept_sparse="csr", dtype=np.float64)))
        width = self.n_features_in_
        beyond = np.sqrt(squared_norms(X[:, width:]))[:, None]
        return sp.hstack([resized(X, width), sp.csr_array(beyond)], format="csr")

    @property
    def support_vectors_(self) -> Matrix:
        """The support vectors."""
        return super().support_vectors_[:, : self.n_features_in_]

    @property
    def coef_(self) -> Matrix:
        """The normal of each plane, with a linear kernel."""
        return super().coef_[:, : self.n_features_in_]

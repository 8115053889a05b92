"""The methods by which a fitted model changes its classes."""

from typing import Any, Self

from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.updating.growth import Growth
from duelsvm.estimators.updating.removal import remove_classes


class UpdatableClassifier(KernelClassifier):
    """A kernel classifier that, with a pairwise strategy, can gain and lose classes."""

    def with_classes(self, X_new: Any, y_new: Any, old: tuple[Any, Any] | None = None) -> Self:
        """Give a model with more classes. Only their duels are trained, with the same gamma.

        Parameters
        ----------
        X_new : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows of the new classes.
        y_new : array-like of shape (n_samples,)
            Their labels, none of which the model has.
        old : (X, y), default=None
            The rows that the model was fitted on. Without them, the support vectors stand in,
            with a warning if they are too few to trust.

        Returns
        -------
        estimator
            A fitted model of the same type. This one is left as it is.
        """
        return Growth(self, X_new, y_new, old).model()

    def without_classes(self, labels: Any) -> Self:
        """Give a model without some classes' duels and vectors. Nothing is trained.

        Parameters
        ----------
        labels : list
            The classes to remove. At least two must remain.

        Returns
        -------
        estimator
            A fitted model of the same type, which holds no row of those classes.
        """
        return remove_classes(self, labels)

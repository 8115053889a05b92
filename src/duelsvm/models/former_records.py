"""Stand-ins for the records in pickles of versions 0.1 and 0.2, which turn into today's."""

from typing import Any, NamedTuple

from duelsvm.core.arrays import Array
from duelsvm.core.machine.model import Machine
from duelsvm.models import cell_models as training
from duelsvm.models.open_set import KnownClasses
from duelsvm.pickling import FormerRecord
from duelsvm.training.parts import FittedDuels, Parts


class Attributes(NamedTuple):
    """What only a kernel classifier had."""

    machine: Machine
    n_support: Array
    is_pairwise: bool
    is_compressed: bool = False


class Fitted(FormerRecord):
    """A machine, a referee, pair errors and a calibration. The estimator held the rest."""

    def upgrade(self, state: dict[str, Any]) -> None:
        """Gather all the parts."""
        shared: dict[str, Any] = vars(self) | {
            "classes": state["classes_"],
            "feature_names": state.get("feature_names_in_"),
        }
        if (attributes := state.pop("_attributes", None)) is None:
            state["_fitted"] = FittedDuels(**shared)
            return
        training_rows = state.pop("_training_rows", None)
        state["_fitted"] = Parts(
            **shared,
            n_support=attributes.n_support,
            shape_fit=state["shape_fit_"],
            class_weight=state["class_weight_"],
            n_iter=state["n_iter_"],
            fit_status=state["fit_status_"],
            training_rows=training_rows if callable(state["kernel"]) else None,
            first_index=state.get("first_index", 1),
            is_compressed=attributes.is_compressed,
        )


class Cell:
    """A cell that held a whole estimator."""

    def __new__(cls, classes: Array, n_rows: int, model: Any) -> Any:
        """Give one that holds only its parts."""
        return training.Cell(classes, n_rows, model and model._record)


class Cells(FormerRecord):
    """A partition and its cells. The estimator held the rest."""

    _held: tuple[Any, ...]

    def __new__(cls, *held: Any) -> "Cells":
        """Take what the named tuple held."""
        former = super().__new__(cls)
        former._held = held
        return former

    def upgrade(self, state: dict[str, Any]) -> None:
        """Gather all the parts."""
        partition, cells = self._held
        shape, names = (
            (state["n_samples_fit_"], state["n_features_in_"]),
            state.get("feature_names_in_"),
        )
        state["_fitted"] = training.Cells(
            partition, cells, state["classes_"], state["gamma_"], shape, names
        )


class Witness(FormerRecord):
    """The helper of an open-set model."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def upgrade(self, state: dict[str, Any]) -> None:
        """Join the model and its evidence."""
        del state["_witness"]
        state["_fitted"] = KnownClasses(self._model, state.pop("_evidence"))

"""The file of ``train --out-of-fold``: the labels that are likeliest to be wrong, first."""

import logging

import numpy as np
import pandas as pd

from duelsvm.formats.output import PathLike, inert, replacing
from duelsvm.formats.several import OF_FILE
from duelsvm.search.auto import AutoClassifier
from duelsvm.search.rows import Rows
from duelsvm.table.unfamiliar import expecting_unfamiliar_rows

logger = logging.getLogger(__name__)


def _where(places: pd.Index) -> pd.DataFrame:
    """Give the rows' lines and, if they come from several files, those too."""
    if places.dtype.kind in "iu":
        return pd.DataFrame({places.name: places})
    numbers, _, files = zip(*(place.partition(OF_FILE) for place in places), strict=True)
    return pd.DataFrame({"file": map(inert, files), places.name: numbers})


def write_out_of_fold(
    model: AutoClassifier, train: Rows, test: Rows | None, path: PathLike
) -> None:
    """Write each row's probabilities. The model was fitted on `train`, and has not seen `test`."""
    if model._tuning is None:
        raise ValueError(f"Cannot write {path} without cross-validation. The model was saved.")
    probabilities = model.out_of_fold_
    labels = train.y
    places = train.places
    if test:
        with expecting_unfamiliar_rows():
            probabilities = np.vstack([probabilities, model.predict_proba(test.X)])
        labels = np.append(labels, test.y)
        places = places.append(test.places)

    classes = model.classes_
    was_held_out = ~np.isnan(probabilities[:, 0])
    table = _where(places)
    table["label"] = list(map(inert, labels))
    table["probability"] = (probabilities * (labels[:, None] == classes)).sum(axis=1)
    likeliest = np.array([inert(label) for label in classes])[probabilities.argmax(axis=1)]
    table["likeliest"] = np.where(was_held_out, likeliest, "")
    table = table.join(pd.DataFrame(probabilities, columns=classes).add_prefix("p_"))
    with replacing(path, text=True) as file:
        table.sort_values("probability", kind="stable").to_csv(
            file, index=False, lineterminator="\n"
        )
    logger.info(f"Wrote {path}.")

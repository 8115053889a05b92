"""Taking a fitted model apart, and assembling one."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import blobs

from duelsvm import NPSVC, SVC
from duelsvm.models.classifier import assemble

X, Y, FRESH = blobs()


@pytest.mark.parametrize(
    "model",
    [SVC(strategy="we", probability=True), NPSVC(strategy="apbdt"), SVC(kernel=np.inner)],
    ids=["pairs", "tree", "callable"],
)
def test_the_parts_make_the_same_model(model):
    again = assemble(model, model.fit(X, Y)._record)
    assert again is not model
    assert again.get_params() == model.get_params()
    np.testing.assert_array_equal(again.decision_function(FRESH), model.decision_function(FRESH))


def test_a_changed_part_changes_only_the_new_model():
    model = SVC().fit(X, Y)
    renamed = assemble(model, replace(model._record, classes=np.arange(4) + 10))
    np.testing.assert_array_equal(renamed.predict(FRESH), model.predict(FRESH) + 10)


@pytest.mark.parametrize(
    ("template", "change", "complaint"),
    [
        (SVC(), {"classes": np.arange(3)}, "classes"),
        (SVC(), {"n_support": np.ones(4, int)}, "support vectors"),
        (SVC(), {"shape_fit": (150, 4)}, "features"),
        (NPSVC(), {}, "planes"),
    ],
)
def test_parts_that_disagree_are_refused(template, change, complaint):
    with pytest.raises(ValueError, match=f"number of {complaint}"):
        assemble(template, replace(SVC().fit(X, Y)._record, **change))

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from duelsvm import NPSVC, SVC, SVMSearchCV, load, save

X, y, FRESH = blobs()
X, FRESH = (rows * [1, 10, 100, 0.1, 5] + 7 for rows in (X, FRESH))
NAMES = list("abcde")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [np.float64, np.float32, lambda it: pd.DataFrame(it, None, NAMES)])
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), SVC()),
        make_pipeline(StandardScaler(with_mean=False, with_std=False), MaxAbsScaler(), NPSVC()),
        make_pipeline(MinMaxScaler((-1, 2), clip=True), "passthrough", SVC()),
        make_pipeline(RobustScaler(with_centering=False), SVC()).set_output(transform="pandas"),
        make_pipeline(RobustScaler(), SVMSearchCV(SVC(), {"C": [1, 5]})),
        make_pipeline(MaxAbsScaler(), SVMSearchCV(make_pipeline(MaxAbsScaler(), SVC()), {})),
        SVMSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 5]}),
    ],
)
def test_it_comes_back_with_the_same_scores(model, form, tmp_path):
    save(model.fit(form(X), y), tmp_path / "m")
    save(load(tmp_path / "m"), tmp_path / "again")
    scores = load(tmp_path / "again").decision_function(form(FRESH))
    np.testing.assert_array_equal(scores, model.decision_function(form(FRESH)))


class OwnScaler(StandardScaler):
    pass


@pytest.mark.parametrize(
    "steps", [(PCA(), SVC()), (OwnScaler(), SVC()), (StandardScaler(), LogisticRegression())]
)
def test_other_pipelines_are_sent_to_pickle(steps, tmp_path):
    with pytest.raises(TypeError, match="pickle or skops"):
        save(make_pipeline(*steps).fit(X, y), tmp_path / "m")


def test_every_array_is_checked(tmp_path):
    scalers = StandardScaler(), MinMaxScaler(), MaxAbsScaler(), RobustScaler()
    save(make_pipeline(*scalers, SVC()).fit(X, y), tmp_path / "m.npz")
    whole = dict(np.load(tmp_path / "m.npz"))
    of_steps = [name for name in whole if name.startswith("step")]
    assert len(of_steps) == 15
    for name in of_steps:
        rest = {key: value for key, value in whole.items() if key != name}
        for damage in ({}, {name: np.ones(3)}, {name: whole[name] * np.nan}):
            np.savez(tmp_path / "bad.npz", **rest, **damage)
            with pytest.raises(ValueError, match="Cannot load"):
                load(tmp_path / "bad.npz")


@pytest.mark.parametrize("has_names", [False, True])
def test_the_commands_read_it(has_names, duelsvm):
    scalers = RobustScaler(), MinMaxScaler((1, 4)), StandardScaler(), MaxAbsScaler()
    rows, fresh = (pd.DataFrame(it, columns=NAMES) if has_names else it for it in (X, FRESH))
    model = make_pipeline(*scalers, SVC(break_ties=False)).fit(rows, y)
    save(model, "m.npz")
    table = pd.DataFrame(FRESH, columns=NAMES)
    table[NAMES[::-1] if has_names else NAMES].assign(label=y).to_csv("d.csv", index=False)
    expected = model.predict(fresh)
    assert duelsvm("predict m.npz d.csv").lines[-len(y) :] == list(map(str, expected))
    assert f"{np.mean(expected == y):.2%}" in duelsvm("evaluate m.npz d.csv").out
    assert "scalers" in duelsvm("inspect m.npz").out
    duelsvm("export m.npz -o m.model")
    _, low, high = np.loadtxt("m.model.range", skiprows=2).T
    scaled = 2 * (FRESH - low) / (high - low) - 1
    np.testing.assert_allclose(scaled, model[:-1].transform(fresh), atol=1e-9)


def test_clipping_is_not_exported(duelsvm):
    save(make_pipeline(MinMaxScaler(clip=True), SVC()).fit(X, y), "m.npz")
    duelsvm("export m.npz", fails_with="cannot clip")
    assert [path.name for path in Path().iterdir()] == ["m.npz"]

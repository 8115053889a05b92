"""How each peer is fitted and tuned. Each is a function from raw rows to a fitted model."""

import json
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from accuracy_suite import measured
from catboost import CatBoostClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from duelsvm import SVC, SVMSearchCV, TableEncoder

CACHE = Path(__file__).parents[1] / "build" / "peers"

BAGS = StratifiedKFold(5, shuffle=True, random_state=0)
LIGHTGBM = {
    "n_estimators": 3000,
    "learning_rate": 0.06,
    "colsample_bytree": 0.7,
    "subsample": 0.85,
    "subsample_freq": 1,
    "reg_lambda": 1,
    "early_stopping_rounds": 40,
    "random_state": 0,
    "verbose": -1,
}
LIGHTGBM_SHAPES = [
    {"num_leaves": 6},
    {"num_leaves": 40},
    {"num_leaves": 31, "extra_trees": True, "min_child_samples": 4},
]


def plain_recipe(scale="minmax", probability=True):
    """Do as ``train --no-auto`` does: scale, tune an RBF kernel's C and gamma, and fit."""

    def fit(X, y):
        start = time.perf_counter()
        model = make_pipeline(TableEncoder(scale), SVMSearchCV(SVC())).fit(X, y)
        seconds = time.perf_counter() - start
        if probability:
            svm = SVC(probability=True, **model[1].best_params_)
            model = make_pipeline(model[0], svm).fit(X, y)
        model.seconds_without_probabilities = seconds
        return model

    return fit


def forest(X, y):
    """One-hot encode text, and leave numbers and their gaps to the trees."""
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    text = one_hot, make_column_selector(dtype_exclude="number")
    encoder = make_column_transformer(text, remainder="passthrough")
    return make_pipeline(encoder, RandomForestClassifier(300, n_jobs=-1, random_state=0)).fit(X, y)


def text_columns(X):
    return list(X.select_dtypes(exclude="number"))


class CarefulLightGBM:
    """The best of three shapes of tree, by out-of-fold log-loss.

    Each shape is the mean of five folds' models, each stopped early on its held-out rows.
    """

    def fit(self, X, y):
        """Bag each shape, and keep the best bag."""
        self.classes_, labels = np.unique(y, return_inverse=True)
        self.categories = {name: pd.Index(X[name].dropna().unique()) for name in text_columns(X)}
        self.is_text = X.columns.isin(list(self.categories))
        rows = self._coded(X)
        bags = [self._bag(shape, rows, labels) for shape in LIGHTGBM_SHAPES]
        _, self.models, self.out_of_fold = min(bags, key=lambda bag: bag[0])
        return self

    def _coded(self, X):
        codes = {name: known.get_indexer(X[name]) for name, known in self.categories.items()}
        rows = X.assign(**codes).to_numpy(float, copy=True)
        rows[(rows < 0) & self.is_text] = np.nan  # a gap, or a category that training lacked
        return rows

    def _bag(self, shape, rows, labels):
        models = []
        out_of_fold = np.zeros((len(labels), len(self.classes_)))
        is_lone = np.bincount(labels)[labels] == 1  # Every fold must train on such a row.
        for train, test in BAGS.split(rows, labels):
            train, test = np.union1d(train, np.flatnonzero(is_lone)), test[~is_lone[test]]
            model = lightgbm.LGBMClassifier(**LIGHTGBM, **shape)
            model.fit(
                rows[train],
                labels[train],
                eval_set=[(rows[test], labels[test])],
                categorical_feature=np.flatnonzero(self.is_text).tolist(),
            )
            out_of_fold[test] = model.predict_proba(rows[test])
            models.append(model)
        return log_loss(labels, out_of_fold), models, out_of_fold

    def predict_proba(self, X):
        """Average the bag's probabilities."""
        rows = self._coded(X)
        return np.mean([model.predict_proba(rows) for model in self.models], axis=0)

    def predict(self, X):
        """Give the likeliest classes."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def catboost(X, y):
    """Fit CatBoost with its defaults, and its own coding of categories."""
    text = text_columns(X)
    # With many classes that coding takes minutes, so the short columns are one-hot.
    n_classes = len(set(y))
    one_hot = {"one_hot_max_size": max(10, n_classes)} if n_classes > 2 else {}
    model = CatBoostClassifier(cat_features=text, verbose=0, allow_writing_files=False, **one_hot)
    gaps_named = FunctionTransformer(
        lambda X: X.assign(**{name: X[name].astype(object).fillna("").map(str) for name in text})
    )
    return make_pipeline(gaps_named, model).fit(X, y)


PEERS = {
    "LightGBM": lambda X, y: CarefulLightGBM().fit(X, y),
    "CatBoost": catboost,
    "plain": plain_recipe(),
    "forest": forest,
}


def peer_result(peer, split_name, data):
    """Measure a peer on a split, or read what an earlier run measured."""
    path = CACHE / peer / f"{split_name}.json"
    if not path.exists():
        result = measured(PEERS[peer], data)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())

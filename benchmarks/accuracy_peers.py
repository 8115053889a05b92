"""How each peer is fitted and tuned. Each is a function from raw rows to a fitted model."""

import time

import numpy as np
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.stats import loguniform, randint, uniform
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import GridSearchCV, ParameterSampler, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from duelsvm import SVC, SVMSearchCV, TableEncoder

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)
FOUR_SETTINGS = {"num_leaves": [8, 31], "min_child_samples": [5, 20]}
RANDOM_SETTINGS = {
    "learning_rate": loguniform(0.03, 0.2),
    "n_estimators": randint(60, 300),
    "num_leaves": randint(4, 64),
    "min_child_samples": randint(2, 40),
    "colsample_bytree": uniform(0.3, 0.7),
    "reg_lambda": loguniform(0.01, 10),
}


def plain_recipe(scale="minmax", probability=True):
    """Do as ``train --no-auto`` does: scale, tune an RBF kernel's C and gamma, and fit."""

    def fit(X, y):
        start = time.perf_counter()
        model = make_pipeline(TableEncoder(scale), SVMSearchCV(SVC())).fit(X, y)
        seconds = time.perf_counter() - start
        if probability:
            model = make_pipeline(model[0], SVC(probability=True, **model[1].best_params_)).fit(
                X, y
            )
        model.seconds_without_probabilities = seconds
        return model

    return fit


def for_trees(model):
    """One-hot encode text, and leave numbers and their gaps to the trees."""
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    text = one_hot, make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer(text, remainder="passthrough"), model)


def lightgbm(**setting):
    # Without some L2, its steps diverge on rare classes.
    return LGBMClassifier(**{"reg_lambda": 1, "verbose": -1, "random_state": 0} | setting)


def searched_lightgbm(seconds):
    """Try its defaults and then random settings, until the time is up. The refit is extra."""

    def fit(X, y):
        deadline, tried = time.perf_counter() + seconds, []
        for setting in [{}, *ParameterSampler(RANDOM_SETTINGS, 200, random_state=0)]:
            score = np.mean(cross_val_score(for_trees(lightgbm(**setting)), X, y, cv=FOLDS))
            tried.append((score, setting))
            if time.perf_counter() > deadline:
                break
        return for_trees(lightgbm(**max(tried, key=lambda it: it[0])[1])).fit(X, y)

    return fit


def catboost(X, y):
    # Its own coding of categories takes many minutes where there are many classes.
    return for_trees(CatBoostClassifier(verbose=0, allow_writing_files=False)).fit(X, y)


PEERS = {
    "plain": plain_recipe(),
    "forest": lambda X, y: for_trees(RandomForestClassifier(300, n_jobs=-1, random_state=0)).fit(
        X, y
    ),
    "boosting": lambda X, y: for_trees(HistGradientBoostingClassifier(random_state=0)).fit(X, y),
    "LightGBM": lambda X, y: for_trees(GridSearchCV(lightgbm(), FOUR_SETTINGS, cv=FOLDS)).fit(X, y),
}

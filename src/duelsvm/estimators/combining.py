"""What does not combine. Each refusal is made here, before any work, and nowhere further down."""

from typing import Any

from duelsvm.estimators.kernel_classifier import KernelClassifier

# What may be asked of a model.
EXPORT, LIBSVM = "exported to ONNX or C", "exported to LIBSVM"
UPDATE, COMPRESS = "given other classes", "compressed"
OPEN_SET, CELLS = "used inside OpenSetClassifier", "used inside CellClassifier"

# By a model's `_variant`: its name, what may be asked of it, and what to do about the rest.
_VARIANTS = {
    "cells": ("A CellClassifier", (), "It is many models. Train one, without cells."),
    "open set": (
        "An OpenSetClassifier",
        (UPDATE,),
        "That would drop its threshold. Use its estimator_, or train without a reject rate.",
    ),
    "compressed": (
        "A compressed model",
        (EXPORT,),
        "Its vectors are not training rows, and all duels share them. Use the full model.",
    ),
    "imported": (
        "A model from LIBSVM",
        (EXPORT, LIBSVM, OPEN_SET, CELLS),
        "Its file does not say how it was trained. Train it again here.",
    ),
}


def refusal(variant: str, use: str) -> ValueError:
    """Give the error for a use that a variant does not have."""
    name, _, advice = _VARIANTS[variant]
    return ValueError(f"{name} cannot be {use}. {advice}")


def check_combines(model: Any, use: str) -> None:
    """Refuse a model that cannot be put to one of the uses above."""
    if variant := getattr(model, "_variant", None):
        if use not in _VARIANTS[variant][1]:
            raise refusal(variant, use)
    elif not isinstance(model, KernelClassifier):
        raise TypeError(f"Only duelsvm's SVC and NPSVC can be {use}, not a {type(model).__name__}.")
    if isinstance(model, KernelClassifier) and not model._has_features:
        kind = "callable" if callable(model.kernel) else "precomputed"
        raise ValueError(f"A model with a {kind} kernel cannot be {use}: that needs its features.")

"""One line on what to do about a poor model."""

from collections.abc import Sequence

from duelsvm.columns.names import listed


def advise(beats_baseline: bool, never_predicted: Sequence[str], is_balanced: bool) -> str | None:
    """Give advice if the model learned nothing, or gave up on a class."""
    remedy = "gather more rows" if is_balanced else "try --class-weight balanced"
    if not beats_baseline:
        return (
            "The model is no better than always answering the commonest class, as far as these "
            "rows can show. Check that the columns can tell the labels apart; if some classes "
            f"are rare, {remedy}."
        )
    if len(never_predicted):
        return f"The model never predicts {listed(never_predicted)}; if that matters, {remedy}."
    return None

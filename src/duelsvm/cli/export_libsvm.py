"""``duelsvm export --format libsvm``."""

import csv
from contextlib import ExitStack
from pathlib import Path

from duelsvm.cli.console import check_output, notify, show_facts
from duelsvm.export import libsvm
from duelsvm.io.atomic import replacing
from duelsvm.io.data.cells import inert, listed
from duelsvm.io.model.model_file import load
from duelsvm.io.streaming import split_model


def export_libsvm(model: str, output: str, number_labels: bool) -> None:
    """Write a model, and its scaling, for LIBSVM's svm-scale and svm-predict."""
    ranges, key = f"{output}.range", f"{output}.labels"
    for path in (output, ranges, key):
        check_output(path, [model])

    encoder, classifier = split_model(load(model))
    libsvm.check_exportable(encoder, classifier)
    if special := [*getattr(encoder, "dates_", ()), *getattr(encoder, "lists_", ())]:
        raise ValueError(f"svm-scale cannot encode the dates or lists of column {special[0]!r}.")
    classes = classifier.classes_
    labels = list(range(1, len(classes) + 1)) if number_labels else libsvm.integer_labels(classes)
    if labels is None:
        raise ValueError(
            f"LIBSVM's labels are distinct whole numbers, and these are {listed(classes)}. "
            "Pass --number-labels to number them."
        )
    first_index = getattr(encoder or classifier, "first_index", 1)
    is_scaled = encoder is not None and encoder.scale != "none"
    if is_scaled and first_index == 0:
        raise ValueError("svm-scale drops index 0, which this model uses. Train with --scale none.")

    written = {"Model": output}
    with ExitStack() as stack:
        file = stack.enter_context(replacing(output, text=True))
        libsvm.write_libsvm_model(file, classifier, labels, first_index)
        if encoder is not None and is_scaled:
            libsvm.write_ranges(stack.enter_context(replacing(ranges, text=True)), encoder)
            written["Scaling"] = ranges
        if number_labels:
            writer = csv.writer(stack.enter_context(replacing(key, text=True)), lineterminator="\n")
            writer.writerows(zip(labels, (inert(str(label)) for label in classes), strict=True))
            written["Labels"] = key
    for stale in (path for path in (ranges, key) if path not in written.values()):
        if Path(stale).is_file():
            Path(stale).unlink()
            notify(f"Removed {stale}, which does not belong to this model.")
    show_facts(written)
    if words := getattr(encoder, "missing", ()):
        notify(f"LIBSVM will not take {listed(words)} for a gap. Fill those cells first.")
    if classifier.break_ties and len(classes) > 2:
        notify(
            "This model breaks tied votes by their scores. LIBSVM gives a tie to the first class, "
            "as break_ties=False does, so such rows may differ."
        )
    if hasattr(classifier, "predict_proba"):
        notify("The probabilities are not exported: LIBSVM's format cannot express them.")

"""``duelsvm export``."""

import json
import logging
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import click

from duelsvm.cli.console import check_output, show_facts
from duelsvm.export import to_c, to_onnx
from duelsvm.formats.libsvm import LIBSVM_ENDINGS, libsvm_files
from duelsvm.formats.model_file import load
from duelsvm.formats.output import is_stream, replacing, write_together
from duelsvm.formats.portable import CoarseInputWarning, portable, too_coarse
from duelsvm.models.limits import Use
from duelsvm.table.pipeline import intake_of, unwrap
from duelsvm.table.values import listed

logger = logging.getLogger(__name__)

# Writing an export's files, and saying what its callers must know.


class Exported(NamedTuple):
    """What was written, and how the export differs from the model."""

    facts: dict[str, str]
    notices: list[str]


def export_portable(
    model: Any, output: str, kind: str, name: str, is_double: bool, inputs: str = "matrix"
) -> Exported:
    """Write ONNX or C, and the list of its inputs if callers have to code them."""
    dtype, flat = "float64" if is_double else "float32", portable(model, use := Use[kind.upper()])
    with warnings.catch_warnings(action="ignore", category=CoarseInputWarning):  # told below
        if kind == "c":
            content = to_c(model, name, dtype=dtype).encode()
        else:
            content = to_onnx(model, dtype=dtype, inputs=inputs).SerializeToString()
    path, has_neighbours, by_column = Path(output), not is_stream(output), inputs == "columns"
    key = f"{path.resolve() if path.is_symlink() else output}.inputs.json"
    facts, notices = {"Model": output}, []
    codings = {"date", "percent"} if by_column else {"date", "percent", "equals", "item"}
    coded = dict.fromkeys(it["column"] for it in flat.inputs if it.keys() & codings)
    with ExitStack() as stack:
        stack.enter_context(replacing(output)).write(content)
        if has_neighbours and (coded or Path(key).is_file()):  # An old one is another model's.
            json.dump(flat.inputs, stack.enter_context(replacing(key, text=True)), indent=1)
            facts["Inputs"] = key
    names = dict.fromkeys(it["column"] for it in flat.inputs)
    facts["Takes"] = f"{len(flat.inputs):,} {dtype} values, from {listed(names)}"
    if by_column:
        facts["Takes"] = f"{len(names):,} columns, as {dtype} or strings: {listed(names)}"
    if coded:
        guide = key if has_neighbours else "its own list of inputs"
        limit = "reads no dates or percent signs" if by_column else "takes only numbers"
        notices.append(f"The export {limit}. Code the column(s) {listed(coded)} as {guide} says.")
    if (words := flat.missing) and not by_column:
        notices.append(f"The export will not take {listed(words)} for a gap. Give it NaN instead.")
    if not is_double and (cause := too_coarse(flat, use)):
        notices.append(f"Warning: {cause} Export with --double.")
    return Exported(facts, notices)


def export_libsvm(model: Any, output: str, number_labels: bool) -> Exported:
    """Write a model, and its scaling, for LIBSVM's svm-scale and svm-predict."""
    files, whole = libsvm_files(model, number_labels), unwrap(model)
    stale = write_together(output, files, LIBSVM_ENDINGS)
    notices = [f"Removed {name}, which does not belong to this model." for name in stale]
    if words := intake_of(whole).missing:
        notices.append(f"LIBSVM will not take {listed(words)} for a gap. Fill those cells first.")
    if whole.classifier.break_ties and len(model.classes_) > 2:
        notices.append(
            "This model breaks tied votes by their scores. LIBSVM gives a tie to the first class, "
            "as break_ties=False does, so such rows may differ."
        )
    if hasattr(model, "predict_proba"):
        notices.append("The probabilities are not exported: LIBSVM's format cannot express them.")
    titles = {"": "Model", ".range": "Scaling", ".labels": "Labels"}
    return Exported({titles[ending]: output + ending for ending in files}, notices)


ENDINGS = {"libsvm": ".model", "onnx": ".onnx", "c": ".c"}
NEIGHBOURS = {"libsvm": [".range", ".labels"], "onnx": [".inputs.json"], "c": [".inputs.json"]}


def run(
    model: str,
    kind: str,
    output: str | None,
    number_labels: bool,
    name: str | None,
    inputs: str | None,
    dtype: str = "float32",
    double: bool = False,
) -> None:
    """Run the command."""
    double = double or dtype == "float64"
    misplaced = {
        "--number-labels": number_labels and kind != "libsvm",
        "--name": name is not None and kind != "c",
        "--double": double and kind == "libsvm",
        "--inputs": inputs is not None and kind != "onnx",
    }
    if flags := [flag for flag, is_misplaced in misplaced.items() if is_misplaced]:
        raise click.UsageError(f"{flags[0]} does not apply to --format {kind}.")
    output = output or str(Path(model).with_suffix(ENDINGS[kind]))
    is_stream = Path(output).exists() and not Path(output).is_file()
    for ending in [""] if is_stream else ["", *NEIGHBOURS[kind]]:
        check_output(output + ending, [model])

    if kind == "libsvm":
        facts, notices = export_libsvm(load(model), output, number_labels)
    else:
        facts, notices = export_portable(
            load(model), output, kind, "model" if name is None else name, double, inputs or "matrix"
        )
    show_facts(facts)
    for notice in notices:
        logger.info(notice)

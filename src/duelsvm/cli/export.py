"""``duelsvm export``: write a model's files, and say what their callers must know."""

import json
import logging
from contextlib import ExitStack
from pathlib import Path

import click
from sklearn.base import BaseEstimator

from duelsvm.cli.console import check_output, show_facts
from duelsvm.formats.c import to_c
from duelsvm.formats.libsvm import LIBSVM_ENDINGS, libsvm_files
from duelsvm.formats.model_file import load
from duelsvm.formats.onnx import to_onnx
from duelsvm.formats.output import is_stream, replacing, write_together
from duelsvm.table.pipeline import schema_of, unwrap
from duelsvm.table.values import listed

logger = logging.getLogger(__name__)

ENDINGS = {"libsvm": ".model", "onnx": ".onnx", "c": ".c"}
INPUTS_ENDING = ".inputs.json"


def _write_libsvm(model: BaseEstimator, output: str, number_labels: bool) -> None:
    """Write a model, and its scaling, for LIBSVM's svm-scale and svm-predict."""
    files = libsvm_files(model, number_labels)
    stale = write_together(output, files, LIBSVM_ENDINGS)
    titles = {"": "Model", ".range": "Scaling", ".labels": "Labels"}
    show_facts({titles[ending]: output + ending for ending in files})

    for name in stale:
        logger.info(f"Removed {name}, which does not belong to this model.")
    whole = unwrap(model)
    missing = schema_of(whole).missing
    if missing:
        logger.info(f"LIBSVM will not take {listed(missing)} for a gap. Fill those cells first.")
    if whole.classifier.break_ties and len(model.classes_) > 2:
        logger.info(
            "This model breaks tied votes by their scores. LIBSVM gives a tie to the first class, "
            "as `break_ties=False` does, so such rows may differ."
        )
    if hasattr(model, "predict_proba"):
        logger.info("The probabilities are not exported: LIBSVM's format cannot express them.")


def _write_onnx_or_c(
    model: BaseEstimator, content: bytes, output: str, dtype: str, takes_columns: bool
) -> None:
    """Write an export, and beside it the list of its inputs if callers have to code them."""
    schema = schema_of(unwrap(model))
    inputs = schema.inputs()
    codings = {"date", "percent"} if takes_columns else {"date", "percent", "equals", "item"}
    coded = dict.fromkeys(each["column"] for each in inputs if each.keys() & codings)
    target = Path(output).resolve() if Path(output).is_symlink() else output
    inputs_path = f"{target}{INPUTS_ENDING}"

    facts = {"Model": output}
    with ExitStack() as stack:
        stack.enter_context(replacing(output)).write(content)
        # A list that is there already is another model's, so it must be replaced.
        if not is_stream(output) and (coded or Path(inputs_path).is_file()):
            json.dump(inputs, stack.enter_context(replacing(inputs_path, text=True)), indent=1)
            facts["Inputs"] = inputs_path
    columns = dict.fromkeys(each["column"] for each in inputs)
    if takes_columns:
        facts["Takes"] = f"{len(columns):,} columns, as {dtype} or strings: {listed(columns)}"
    else:
        facts["Takes"] = f"{len(inputs):,} {dtype} values, from {listed(columns)}"
    show_facts(facts)

    if coded:
        guide = facts.get("Inputs", "its own list of inputs")
        limit = "reads no dates or percent signs" if takes_columns else "takes only numbers"
        logger.info(f"The export {limit}. Code the column(s) {listed(coded)} as {guide} says.")
    if schema.missing and not takes_columns:
        words = listed(schema.missing)
        logger.info(f"The export will not take {words} for a gap. Give it NaN instead.")


def run(
    model: str,
    format: str,
    output: str | None,
    number_labels: bool,
    name: str | None,
    inputs: str | None,
    dtype: str,
) -> None:
    """Run the command."""
    misplaced = {
        "--number-labels": number_labels and format != "libsvm",
        "--name": name is not None and format != "c",
        "--double": dtype == "float64" and format == "libsvm",
        "--inputs": inputs is not None and format != "onnx",
    }
    for flag, is_misplaced in misplaced.items():
        if is_misplaced:
            raise click.UsageError(f"{flag} does not apply to --format {format}.")
    output = output or str(Path(model).with_suffix(ENDINGS[format]))
    check_output(output, model)
    if not is_stream(output):
        for ending in LIBSVM_ENDINGS if format == "libsvm" else [INPUTS_ENDING]:
            check_output(output + ending, model)

    fitted = load(model)
    if format == "libsvm":
        _write_libsvm(fitted, output, number_labels)
        return
    if format == "c":
        content = to_c(fitted, "model" if name is None else name, dtype=dtype).encode()
    else:
        content = to_onnx(fitted, dtype=dtype, inputs=inputs or "matrix").SerializeToString()
    _write_onnx_or_c(fitted, content, output, dtype, takes_columns=inputs == "columns")

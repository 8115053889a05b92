"""``duelsvm export``: write a model's files, and say what their callers must know."""

import json
import logging
import zlib
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import click
import numpy as np

from duelsvm.cli.console import check_output, show_facts
from duelsvm.formats.c import c_source
from duelsvm.formats.libsvm import COMPANIONS, is_own_model, libsvm_files, write_libsvm
from duelsvm.formats.model_file import load
from duelsvm.formats.onnx import onnx_model
from duelsvm.formats.output import is_stream, replacing
from duelsvm.formats.portable import Portable, input_type
from duelsvm.models.limits import Use
from duelsvm.table.schema import Input
from duelsvm.table.values import listed

logger = logging.getLogger(__name__)

ENDINGS = {"libsvm": ".model", "onnx": ".onnx", "c": ".c"}
INPUTS_ENDING = ".inputs.json"


def _origin(model: str) -> str:
    """Say which file an export came from, in words that cannot end a comment."""
    return f'Exported from "{quote(Path(model).name, errors="replace")}"'


def _signed(code: bytes, model: str) -> bytes:
    """Start C source with its origin, and a checksum that shows whether it has been edited."""
    return f"/* {_origin(model)}; checksum {zlib.crc32(code):08x}. */\n".encode() + code


def _is_earlier_export(output: str, model: str, format: str) -> bool:
    """Tell whether a file was exported from a model file of this name."""
    if format == "libsvm":  # It has no room for an origin.
        return is_own_model(output)
    content = Path(output).read_bytes()
    if format == "onnx":
        return _origin(model).encode() in content[:1000]  # The doc string is before the graph.
    return content == _signed(content.partition(b"\n")[2], model)


def _is_list_of_inputs(path: Path) -> bool:
    """Tell whether a file is just as this command writes its lists."""
    try:
        text = path.read_text("ascii")
        inputs = json.loads(text)
        return bool(inputs) and text == _listing(inputs) and all(it["column"] for it in inputs)
    except (OSError, ValueError, TypeError, KeyError):
        return False


def _listing(inputs: list[Input]) -> str:
    return json.dumps(inputs, indent=1)


def _write_libsvm(files: dict[str, str], output: str) -> None:
    """Write a model, and its scaling, for LIBSVM's svm-scale and svm-predict."""
    stale = write_libsvm(output, files)
    titles = {"": "Model", ".range": "Scaling", ".labels": "Labels"}
    show_facts({titles[ending]: output + ending for ending in files})
    for name in stale:
        logger.info(f"Removed {name}, which belonged to the earlier export.")


def _write_onnx_or_c(
    inputs: list[Input], content: bytes, output: str, dtype: str, takes_columns: bool
) -> None:
    """Write an export, and beside it the list of its inputs if callers have to code them."""
    understood = {"column", "equals", "item"} if takes_columns else {"column"}
    coded = dict.fromkeys(each["column"] for each in inputs if each.keys() - understood)
    target = Path(output).resolve() if Path(output).is_symlink() else output
    inputs_path = Path(f"{target}{INPUTS_ENDING}")
    has_earlier_list = _is_list_of_inputs(inputs_path)  # which would be wrong for this model
    writes_list = not is_stream(output) and (coded or has_earlier_list)
    if writes_list and inputs_path.exists() and not has_earlier_list:
        raise ValueError(
            f"The export would replace {inputs_path}, which is not part of an earlier one. "
            "Move it, or choose another name."
        )

    facts = {"Model": output}
    with ExitStack() as stack:
        stack.enter_context(replacing(output)).write(content)
        if writes_list:
            stack.enter_context(replacing(inputs_path, text=True)).write(_listing(inputs))
            facts["Inputs"] = str(inputs_path)
    columns = dict.fromkeys(each["column"] for each in inputs)
    if takes_columns:
        facts["Takes"] = f"{len(columns):,} columns, as {dtype} or strings: {listed(columns)}"
    else:
        facts["Takes"] = f"{len(inputs):,} {dtype} values, from {listed(columns)}"
    show_facts(facts)

    if coded:
        guide = facts.get("Inputs", "its own list of inputs")
        limit = "reads no dates or units" if takes_columns else "takes only numbers"
        logger.info(f"The export {limit}. Code the column(s) {listed(coded)} as {guide} says.")


def run(
    model: str,
    format: str,
    output: str | None,
    number_labels: bool,
    name: str | None,
    inputs: str | None,
    double: bool,
) -> None:
    """Run the command."""
    misplaced = {
        "--number-labels": number_labels and format != "libsvm",
        "--name": name is not None and format != "c",
        "--double": double and format == "libsvm",
        "--inputs": inputs is not None and format != "onnx",
    }
    for flag, is_misplaced in misplaced.items():
        if is_misplaced:
            raise click.UsageError(f"{flag} does not apply to --format {format}.")
    is_named = bool(output)
    output = output or str(Path(model).with_suffix(ENDINGS[format]))
    check_output(output, model)
    if not is_stream(output):
        for ending in COMPANIONS if format == "libsvm" else [INPUTS_ENDING]:
            check_output(output + ending, model)

    fitted = load(model)
    if not is_named and Path(output).is_file() and not _is_earlier_export(output, model, format):
        raise ValueError(
            f"{output} exists, and is not an export of {model}. Choose another name with `output`, "
            "or give that name to replace it."
        )
    if format == "libsvm":
        _write_libsvm(libsvm_files(fitted, number_labels), output)
        return

    use = Use.C if format == "c" else Use.ONNX
    flat = Portable(fitted, use)
    real = np.float64 if double else input_type(None, flat, use)
    takes_columns = inputs == "columns"
    if format == "c":
        content = _signed(c_source(flat, real, "model" if name is None else name).encode(), model)
    else:
        graph = onnx_model(flat, real, takes_columns)
        graph.doc_string = _origin(model)
        content = graph.SerializeToString()
    _write_onnx_or_c(flat.inputs, content, output, real.__name__, takes_columns)

"""``duelsvm export``."""

import json
import warnings
from contextlib import ExitStack
from pathlib import Path

import click

from duelsvm.cli.console import check_output, notify, show_facts

ENDINGS = {"libsvm": ".model", "onnx": ".onnx", "c": ".c"}


def _export_portable(model: str, output: str, kind: str, name: str, is_double: bool) -> None:
    from duelsvm.io.atomic import is_stream, replacing

    path, has_neighbours = Path(output), not is_stream(output)
    key = f"{path.resolve() if path.is_symlink() else output}.inputs.json"
    for each in [output, key] if has_neighbours else [output]:
        check_output(each, [model])

    from duelsvm.export import to_c, to_onnx
    from duelsvm.export.portable import CoarseInputWarning, portable
    from duelsvm.io.data.cells import listed
    from duelsvm.io.model.model_file import load
    from duelsvm.io.streaming import split_model

    whole, dtype = load(model), "float64" if is_double else "float32"
    flat, written = portable(whole), {"Model": output}
    with warnings.catch_warnings(action="ignore", category=CoarseInputWarning):  # told below
        if kind == "c":
            content = to_c(whole, name, dtype=dtype).encode()
        else:
            content = to_onnx(whole, dtype=dtype).SerializeToString()
    coded = dict.fromkeys(it["column"] for it in flat.inputs.described if len(it) > 1)
    with ExitStack() as stack:
        stack.enter_context(replacing(output)).write(content)
        # An old one would describe another model.
        if has_neighbours and (coded or Path(key).is_file()):
            json.dump(
                flat.inputs.described, stack.enter_context(replacing(key, text=True)), indent=1
            )
            written["Inputs"] = key
    names = list(dict.fromkeys(it["column"] for it in flat.inputs.described))
    show_facts(written | {"Takes": f"{len(flat.shift):,} {dtype} values, from {listed(names)}"})
    if coded:
        guide = key if has_neighbours else "its own list of inputs"
        notify(
            f"The export takes only numbers. Code the column(s) {listed(coded)} as {guide} says."
        )
    if words := getattr(split_model(whole)[0], "missing", ()):
        notify(f"The export will not take {listed(words)} for a gap. Give it NaN instead.")
    if not is_double and (fine := flat.too_fine):
        notify(
            f"Warning: float32 is too coarse for column(s) {listed(fine)}, so some answers may "
            "differ from those of predict. Export with --double."
        )


@click.command()
@click.argument("model")
@click.option(
    "--format",
    "kind",
    type=click.Choice(list(ENDINGS), case_sensitive=False),
    default="libsvm",
    show_default=True,
)
@click.option(
    "-o", "--output", metavar="FILE", help="[default: MODEL, ending in .model, .onnx or .c]"
)
@click.option(
    "--number-labels",
    is_flag=True,
    help="For libsvm: write text labels as 1, 2, ..., and list them in FILE.labels.",
)
@click.option("--name", help="For c: the start of its functions' names.  [default: model]")
@click.option("--double", is_flag=True, help="For onnx and c: take float64 rows, not float32.")
def export(
    model: str, kind: str, output: str | None, number_labels: bool, name: str | None, double: bool
) -> None:
    """Write a model, with its scaling, for LIBSVM, for ONNX, or as C source."""
    misplaced = {
        "--number-labels": number_labels and kind != "libsvm",
        "--name": name is not None and kind != "c",
        "--double": double and kind == "libsvm",
    }
    if flags := [flag for flag, is_misplaced in misplaced.items() if is_misplaced]:
        raise click.UsageError(f"{flags[0]} does not apply to --format {kind}.")
    output = output or str(Path(model).with_suffix(ENDINGS[kind]))
    if kind == "libsvm":
        from duelsvm.cli.export_libsvm import export_libsvm

        export_libsvm(model, output, number_labels)
    else:
        _export_portable(model, output, kind, "model" if name is None else name, double)

"""``duelsvm export``."""

from pathlib import Path

import click
import cloup

from duelsvm.cli.console import check_output, notify, show_facts

ENDINGS = {"libsvm": ".model", "onnx": ".onnx", "c": ".c"}
NEIGHBOURS = {"libsvm": [".range", ".labels"], "onnx": [".inputs.json"], "c": [".inputs.json"]}


@cloup.command()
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
@click.option(
    "--inputs",
    type=click.Choice(["matrix", "columns"], case_sensitive=False),
    help="For onnx: one matrix of numbers (the default), or the raw columns by name.",
)
def export(
    model: str,
    kind: str,
    output: str | None,
    number_labels: bool,
    name: str | None,
    double: bool,
    inputs: str | None,
) -> None:
    """Write a model, with its scaling, for LIBSVM, for ONNX, or as C source."""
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

    from duelsvm.io.model.model_file import load
    from duelsvm.workflow.exporting import export_libsvm, export_portable

    if kind == "libsvm":
        facts, notices = export_libsvm(load(model), output, number_labels)
    else:
        facts, notices = export_portable(
            load(model), output, kind, "model" if name is None else name, double, inputs or "matrix"
        )
    show_facts(facts)
    for notice in notices:
        notify(notice)

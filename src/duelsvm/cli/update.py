"""``duelsvm update``."""

from typing import Any

import click
import cloup

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, notify, show_facts


@cloup.command()
@click.argument("model")
@click.argument("data", required=False)
@click.option("-o", "--output", metavar="NEW", required=True, help="Where to save the new model.")
@click.option("--remove", metavar="LABEL", multiple=True, help="Remove a class, and all its rows.")
@click.option("--old", metavar="DATA", help="The rows that the model was trained on.")
@shared.costs
@shared.target
@shared.jobs
@shared.reading
def update(
    model: str,
    data: str | None,
    output: str,
    remove: tuple[str, ...],
    old: str | None,
    costs: dict[str, float],
    target: str | None,
    n_jobs: int | None,
    **options: Any,
) -> None:
    """Add the classes of DATA to a model, remove some, or set their costs.

    Only new duels are trained. To replace a class, remove it and give its new rows in the same
    command.
    """
    check_output(output, filter(None, [model, data, old]))
    if not data and (old or not (remove or costs)):
        raise click.UsageError(
            "Give DATA with the new classes" + ("." if old else ", or --remove or --cost.")
        )

    from duelsvm.cli.description import describe
    from duelsvm.columns.names import listed
    from duelsvm.io.model.model_file import load, save
    from duelsvm.workflow.updating import update_model, with_named_costs

    read_options = shared.take_read_options(options)
    new, removed, added = update_model(
        load(model), data, remove, read_options, notify, old=old, target=target, n_jobs=n_jobs
    )
    new = with_named_costs(new, costs) if costs else new
    save(new, output)
    changes = {name: listed(it) for name, it in {"Removed": removed, "Added": added}.items() if it}
    show_facts(changes | describe(new) | {"Saved": output})

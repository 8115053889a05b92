"""Results for scripts."""

import json
import math
from typing import Any

import click


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show_json(results: dict[str, Any]) -> None:
    """Write one JSON object to standard output. What is not a finite number becomes null."""
    click.echo(json.dumps(_plain(results), indent=2))

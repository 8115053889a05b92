"""Weka's ARFF format."""

import re
from collections.abc import Iterable

import pandas as pd

from duelsvm.io.data.tables import Table, frame_table

_DECLARATION = re.compile(
    r"""\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(?:(date\b.*)|(integer\b.*)|(.*))""", re.I
)


def looks_like_arff(lines: list[str]) -> bool:
    """Tell whether the first line that is no comment names a relation."""
    filled = [line.strip().lower() for line in lines if line.strip()]
    first = next((line for line in filled if not line.startswith("%")), "@relation")
    return bool(filled) and first.startswith("@relation")


def _plain(line: str) -> str:
    """Redeclare what the reader lacks: it has no dates, and would cut 1.5 to an integer."""
    if found := _DECLARATION.match(line):
        kind = "string" if found[2] else "numeric" if found[3] else found[4]
        return f"@attribute {found[1]} {kind}"
    return re.sub(r"(?i)^\s*@relation.*", "@relation data", line)


def arff_table(lines: Iterable[str]) -> Table:
    """Read a dense or a sparse file. A nominal attribute is text, even if it lists numbers."""
    import arff

    try:
        content = arff.load(map(_plain, lines))
    except arff.ArffException as error:
        # Its own message is a format string into which the user's text has been pasted.
        cause = type(error).__name__.removeprefix("Bad")
        cause = re.sub(r"\B([A-Z])", r" \1", cause).lower()
        raise ValueError(f"line {error.line} is not valid ARFF (bad {cause}).") from error
    kinds = dict(content["attributes"])
    frame = pd.DataFrame(content["data"], columns=list(kinds))
    nominal = [name for name, kind in kinds.items() if isinstance(kind, list)]
    return frame_table(frame.astype(dict.fromkeys(nominal, "category")))

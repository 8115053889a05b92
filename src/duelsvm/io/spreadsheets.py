"""Writing users' text where a spreadsheet may open it."""

import re


def inert(text: str) -> str:
    """Keep a spreadsheet from running text as a formula. Plain numbers, such as +1, stay."""
    is_formula = len(text) > 1 and text.lstrip()[:1] in ("=", "+", "-", "@")
    is_number = re.fullmatch(r"\s*[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", text)
    return f"'{text}" if is_formula and not is_number else text

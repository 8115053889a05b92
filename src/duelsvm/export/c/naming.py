"""Giving every name at file scope the model's prefix, so that exports can share a C file."""

import re
from collections.abc import Callable
from typing import Any

_DECLARED = re.compile(
    r"^static [^=(\[]*?(\w+)[(\[]|^(?:typedef .*)?\} (\w+);|^#define (\w+)", re.MULTILINE
)
_ENUM = re.compile(r"^enum \{(.*?)\};", re.MULTILINE | re.DOTALL)
_COMMENT_OR_WORD = re.compile(r"/\*.*?\*/|^#error[^\n]*|\w+", re.MULTILINE | re.DOTALL)


class Literals:
    """Keeps arrays and users' text out of the code while it is renamed."""

    def __init__(self) -> None:
        self._texts: list[str] = []

    def held(self, write: Callable[[Any], str]) -> Callable[[Any], str]:
        """Wrap a template's filter, so that it writes only a mark."""

        def mark(value: Any) -> str:
            self._texts.append(write(value))
            return f"@{len(self._texts) - 1}@"

        return mark

    def put_back(self, code: str) -> str:
        """Replace the marks."""
        return re.sub(r"@(\d+)@", lambda found: self._texts[int(found[1])], code)


def with_prefix(code: str, prefix: str) -> str:
    """Rename the static functions and arrays, the types, the constants and the macros."""
    names = {"".join(groups) for groups in _DECLARED.findall(code)}
    names.update(re.findall(r"(\w+) =", " ".join(_ENUM.findall(code))))
    return _COMMENT_OR_WORD.sub(lambda it: f"{prefix}_{it[0]}" if it[0] in names else it[0], code)

"""What the HTML pages share. A page escapes all text, and loads nothing from outside."""

import platform
from importlib.metadata import version

import numpy as np

import duelsvm
from duelsvm.formats.output import PathLike, replacing


def write_page(template: str, path: PathLike, **values: object) -> None:
    """Fill a template in, and write it."""
    import jinja2

    loader = jinja2.PackageLoader(__package__)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    page = templates.get_template(template).render(**values)
    with replacing(path, text=True) as file:
        file.write(page)


def in_full(value: object) -> str:
    """Write a value on one line, with none of its parts left out."""
    with np.printoptions(threshold=10**6, precision=17):
        try:
            text = value.__repr__(N_CHAR_MAX=10**6)  # type: ignore[call-arg]
        except TypeError:  # Only scikit-learn's own `__repr__` takes a length.
            text = repr(value)
    return " ".join(text.split())


def versions() -> str:
    """List the versions of the package, of Python and of the main libraries."""
    own = [f"duelsvm {duelsvm.__version__}", f"Python {platform.python_version()}"]
    others = [f"{name} {version(name)}" for name in ("scikit-learn", "numpy", "scipy", "pandas")]
    return ", ".join(own + others)

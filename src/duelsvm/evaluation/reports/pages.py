"""What the reports share. A page escapes all text, and loads nothing from outside."""

import base64
import io
from typing import Any

import jinja2
from matplotlib.figure import Figure


def embedded(figure: Figure) -> str:
    """Give a picture as an address that holds it."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def render_page(template: str, **values: Any) -> str:
    """Fill a template in."""
    loader = jinja2.PackageLoader(__package__)
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return pages.get_template(template).render(**values)

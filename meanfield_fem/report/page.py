"""The report as one HTML page that needs no other file, and a fit's card in a notebook."""

from base64 import b64encode
from collections.abc import Mapping
from io import BytesIO
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

_TEMPLATES = Environment(
    loader=PackageLoader("meanfield_fem.report"), autoescape=True, undefined=StrictUndefined
)
_TEMPLATES.filters["embedded"] = lambda data: f"data:image/png;base64,{b64encode(data).decode()}"


def png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def pdf(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="pdf")
    return buffer.getvalue()


def page(**content: Any) -> str:
    """Return the report."""
    return _TEMPLATES.get_template("report.html").render(content)


def card(verdict: str, trusted: bool, facts: Mapping[str, str], figure: Figure) -> str:
    """Return the verdict, the fitted numbers and the figure, as a fragment of HTML."""
    template = _TEMPLATES.get_template("card.html")
    return template.render(verdict=verdict, trusted=trusted, facts=facts, image=png(figure))

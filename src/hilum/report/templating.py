"""Filling in templates. A page needs no network."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from hilum.errors import pluralise
from hilum.scoring.bootstrap import FEWEST_PATIENTS
from hilum.scoring.wording import format_interval

TEMPLATES = Path(__file__).with_name("templates")


def render_page(template: Path, **values: object) -> str:
    """Fill in a template, which may use those beside it and the shared ones."""
    return _open_templates(template.parent).get_template(template.name).render(values)


@cache
def _open_templates(folder: Path) -> Environment:
    pages = Environment(
        loader=FileSystemLoader([folder, TEMPLATES]), autoescape=True, undefined=StrictUndefined
    )
    pages.filters["share"] = lambda value: "none" if value is None else f"{value:.3f}"
    pages.filters["threshold"] = lambda value: "none" if value is None else f"{value:.3g}"
    pages.filters["interval"] = format_interval
    pages.filters["count"] = pluralise
    pages.globals["fewest_patients"] = FEWEST_PATIENTS
    return pages

"""HTML pages with no script and nothing to fetch. The report and a case share these templates."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import jinja2

from graphmill.tasks.runtime.findings import (
    Chart,
    Diagram,
    Finding,
    numeric_columns,
    printable,
    text_rows,
)

# For a column's title and a cell's text, the anchor that the cell links to.
Links = Mapping[tuple[str, str], str]


def render_page(
    template: str,
    package: str = __name__,
    *,
    image: Callable[[Chart | Diagram], str] | None = None,
    links: Links | None = None,
    **values: Any,
) -> str:
    """`package` holds the template. `image` gives a finding's data URI, if the page has any."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(each, "") for each in (package, __name__)]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "image": image or str,
        "of_kind": _of_kind,
        "text_rows": text_rows,
        "numeric_columns": numeric_columns,
    }
    environment.globals["links"] = links or {}
    made = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    page = environment.get_template(template)
    return printable(page.render(values, made=made, version=metadata.version("graphmill")))


def _of_kind(findings: Sequence[Finding], kind: str) -> list[Finding]:
    return [found for found in findings if type(found).__name__ == kind]

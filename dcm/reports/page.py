"""The content of a report, and its rendering as a single HTML file."""

import base64
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from typing import Any, Literal, NamedTuple

import jinja2
from matplotlib.axes import Axes

from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.reports.html_tables import HtmlTable

MAX_PAGE_BYTES = 4_900_000


class AuditBanner(NamedTuple):
    """The audit result at the top of a page."""

    status: Literal["sound", "unchecked", "incomplete", "unaudited", "failed"]
    headline: str
    paragraphs: Sequence[str]
    not_checked: Sequence[str] = ()
    command: str = ""
    """The command with which a reader can verify the result."""
    warnings: Sequence[str] = ()
    """Reasons not to rely on the result. With any, the banner has the warning style, unless it failed."""
    node_notes: Sequence[str] = ()
    """Which nodes were silenced, marked or faulty."""

    def format_title(self) -> str:
        if not (count := len(self.warnings)):
            return self.headline
        return f"{self.headline}. The result has {'a warning' if count == 1 else f'{count:,} warnings'}"


@dataclass
class Page:
    title: str
    subtitle: str
    banner: AuditBanner
    tiles: Mapping[str, str] = field(default_factory=dict)
    leading_tables: Sequence[HtmlTable] = ()
    """Tables above the figures."""
    figures: Sequence[CaptionedFigure] = ()
    tables: Sequence[HtmlTable] = ()
    appendices: Sequence[HtmlTable] = ()
    """Tables that are initially collapsed."""
    scenario_text: str = ""
    build_inspector_data: Callable[[int], Mapping[str, Any]] | None = None
    """Takes a budget in bytes, and returns the data of the round inspector."""

    def render_html(self, svg_by_figure: Mapping[str, bytes]) -> bytes:
        assets = files("dcm.reports") / "assets"
        template, css, script, *inspector_scripts = (
            (assets / name).read_text("utf-8")
            for name in ("page.html", "page.css", "scroll_hints.js", "stick_figure.js", "round_inspector.js")
        )
        if self.build_inspector_data:
            script += "".join(inspector_scripts)
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        render_template = partial(
            environment.from_string(template).render,
            page=self,
            css=css,
            script=script,
            script_digest=_encode_base64(hashlib.sha256(script.encode()).digest()),
            # In <img> elements, the SVGs cannot run scripts and their element ids cannot collide.
            images={name: _encode_base64(svg) for name, svg in svg_by_figure.items()},
            format_axis_mapping=_format_axis_mapping,
        )
        if not self.build_inspector_data:
            return render_template(inspector=None).encode()
        base_size = len(render_template(inspector=self.build_inspector_data(0)).encode())
        return render_template(inspector=self.build_inspector_data(MAX_PAGE_BYTES - base_size)).encode()


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _format_axis_mapping(axes: Axes) -> str:
    """Return the two ends of the x axis as fractions of the figure width, then the x values at those ends."""
    return " ".join(f"{value:.8g}" for value in (*axes.get_position().intervalx, *axes.get_xlim()))

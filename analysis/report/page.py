"""Writes one self-contained page, and each of its figures and tables as files of its own."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import jinja2

from analysis.files import write_atomically
from analysis.report.figures import Plot, render
from analysis.report.tables import ReportTable

LEAD = ""
"""The heading of the section whose figures stand beside the verdict."""
_ENDS = {"figure": ("png", "pdf"), "table": ("csv", "tex", "md")}


@dataclass(frozen=True)
class PageSection:
    """Figures and tables by file name. None, or an empty table, stands for one that these results do not call for.

    ``folded`` tables are shown on request, and so is all of a ``closed`` section.
    """

    heading: str
    plots: Mapping[str, Plot | None] = field(default_factory=dict)
    tables: Mapping[str, ReportTable | None] = field(default_factory=dict)
    folded: Mapping[str, ReportTable | None] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()
    closed: bool = False

    @property
    def shown(self) -> bool:
        """Whether there is anything under the heading."""
        return any([*self.plots.values(), *self.tables.values(), *self.folded.values(), *self.remarks])

    def stating(self, text: str) -> Self:
        """Copy it, with this text after the caption of each figure and table."""

        def changed(items: Mapping[str, Any]) -> dict[str, Any]:
            return {k: v and replace(v, caption=f"{v.caption} {text}".strip()) for k, v in items.items()}

        plots, tables, folded = map(changed, (self.plots, self.tables, self.folded))
        return replace(self, plots=plots, tables=tables, folded=folded)

    def prefixed(self, prefix: str) -> Self:
        """Copy it, with file names that cannot be another section's."""

        def named(items: Mapping[str, Any]) -> dict[str, Any]:
            return {prefix + name: item for name, item in items.items()}

        return replace(self, plots=named(self.plots), tables=named(self.tables), folded=named(self.folded))


@dataclass(frozen=True)
class Page:
    title: str
    facts: Sequence[str]
    sections: Sequence[PageSection]
    settings: Mapping[str, str]
    findings: Sequence[str] = ()
    cautions: Sequence[str] = ()
    verdicts: Sequence[str] = ()
    """The page opens on these."""


def write_page(page: Page, out: Path) -> Path:
    """Call it inside ``styled``. Everything is built before anything is written.

    The files of an earlier page that this one lacks are removed, and no others.
    """
    images, path = _images(page), out / "report.html"
    files = {f"figures/{name}.{end}": image for name, ends in images.items() for end, image in ends.items()}
    for section in page.sections:
        for name, table in {**section.tables, **section.folded}.items():
            texts = {"csv": table.csv(), "tex": table.tex(name), "md": table.md()} if table else {}
            files |= {f"tables/{name}.{end}": _encoded(text) for end, text in texts.items()}
    files[path.name] = _encoded(_html(page, images, links=True))
    earlier = path.read_text("utf-8", errors="replace") if path.exists() else ""
    shown = re.findall(r'<(figure|table) id="\1-([\w-]+)"', earlier)
    for stale in {f"{kind}s/{name}.{end}" for kind, name in shown for end in _ENDS[kind]} - set(files):
        (out / stale).unlink(missing_ok=True)
    for name, content in files.items():
        write_atomically(out / name, content)
    return path


def single_page(page: Page) -> str:
    """With no files beside it. Call it inside ``styled``."""
    return _html(page, _images(page), links=False)


def _images(page: Page) -> dict[str, dict[str, bytes]]:
    return {name: render(plot.figure) for one in page.sections for name, plot in one.plots.items() if plot}


def _html(page: Page, images: Mapping[str, Mapping[str, bytes]], links: bool) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("report.html.j2").render(
        page=page,
        links=links,
        lead=[section for section in page.sections if section.heading == LEAD],
        sections=[section for section in page.sections if section.shown and section.heading != LEAD],
        images={name: base64.b64encode(formats["png"]).decode() for name, formats in images.items()},
    )


def _encoded(text: str) -> bytes:
    """A name taken from a file name may hold bytes that are not text; they must not cost the report."""
    return text.encode("utf-8", errors="replace")

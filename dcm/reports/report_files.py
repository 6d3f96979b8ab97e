"""Writing report.html and figures/ into a directory. No other file is modified."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from dcm.errors import InputError
from dcm.plotting.captioned_figure import FILE_FORMATS
from dcm.plotting.display import configure_matplotlib
from dcm.reports.page import AuditBanner, Page
from dcm.reports.run_page import is_run_figure
from dcm.storage.atomic_files import write_atomically

PAGE_FILE = "report.html"
FIGURES_DIRECTORY = "figures"


class WrittenReport(NamedTuple):
    page_path: Path
    banner: AuditBanner


def write_page(directory: Path, build_page: Callable[[], Page]) -> WrittenReport:
    """Call `build_page` in the figure style, and write the page and its figures into `directory`."""
    _check_writable(directory)  # Before `build_page`, whose audit can be slow.
    with configure_matplotlib():
        page = build_page()
        contents_by_figure = {figure.name: figure.render_files() for figure in page.figures}
        html = page.render_html({name: contents["svg"] for name, contents in contents_by_figure.items()})
    try:
        _write_figures(directory / FIGURES_DIRECTORY, contents_by_figure)
        write_atomically(directory / PAGE_FILE, html)
    except OSError as error:
        raise InputError(f"cannot write {error.filename or directory}: {error.strerror}") from None
    return WrittenReport(directory / PAGE_FILE, page.banner)


def _check_writable(directory: Path) -> None:
    figures_path = directory / FIGURES_DIRECTORY
    if figures_path.is_symlink() or (figures_path.exists() and not figures_path.is_dir()):
        raise InputError(f"{figures_path} is a link or a file, but must be a directory: move or delete it")
    existing_path = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not existing_path.is_dir():
        raise InputError(f"{existing_path} is not a directory")
    if not os.access(existing_path, os.W_OK):
        raise InputError(f"{existing_path} is not writable: choose another directory with --out")


def _write_figures(figures_path: Path, contents_by_figure: Mapping[str, Mapping[str, bytes]]) -> None:
    figures_path.mkdir(parents=True, exist_ok=True)
    for name, contents in contents_by_figure.items():
        for file_format, content in contents.items():
            write_atomically(figures_path / f"{name}.{file_format}", content)
    # A stale figure would show an earlier state of the directory, which may since have failed its audit.
    for path in figures_path.iterdir():
        if (
            path.suffix[1:] in FILE_FORMATS
            and path.stem not in contents_by_figure
            and is_run_figure(path.stem)
        ):
            path.unlink()

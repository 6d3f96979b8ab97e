"""Browser tests of the rendered page, in headless Chromium."""

import math
import os
import random
import shutil
from decimal import Context, Decimal

import pytest
from playwright.sync_api import expect, sync_playwright

import dcm
from dcm.reports.run_page import build_run_page
from dcm.znn.scenario import ZnnScenario
from tests.reports.tampering import FORMAT_1_DIRECTORY, scale_error
from tests.support.page_queries import INJECTION_TEXT
from tests.support.runs import list_colluders, run_signed, run_unsigned

CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


@pytest.fixture(scope="module")
def browser():
    executable_path = next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)
    if not executable_path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH: .ci/browser installs it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_FLAGS)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a directory's page, offline and elsewhere. It must make no request and log no message."""
    page, unexpected_events, url = browser.new_page(offline=True), [], (tmp_path / "standalone.html").as_uri()
    page.on("console", lambda message: unexpected_events.append(message.text))
    page.on("pageerror", unexpected_events.append)
    page.on("request", lambda request: request.url == url or unexpected_events.append(request.url))

    def open_page(directory):
        shutil.copy(directory / "report.html", tmp_path / "standalone.html")
        page.goto(url)
        expect(page.locator("#round-values")).to_contain_text("votes")
        return page

    yield open_page
    page.close()
    assert unexpected_events == []


@pytest.fixture
def page(open_report, attacked_run):
    return open_report(attacked_run.path)


def write_without_images(report_page, directory):
    html = report_page.render_html({figure.name: b"" for figure in report_page.figures})
    (directory / "report.html").write_bytes(html)


def read_round_values(page):
    return dict(row.split("\t") for row in page.locator("#round-values tr").all_inner_texts())


def test_page_escapes_the_name_and_fits_desktop_and_phone_viewports(page):
    assert (page.inner_text("h1"), page.title()) == (INJECTION_TEXT, f"{INJECTION_TEXT} · dcm report")
    assert "sound and complete" in page.inner_text("#audit-banner h2")
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True] * 7
    page.evaluate("for (const element of document.querySelectorAll('details')) element.open = true")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_inspector_matches_dcm_show(page, attacked_run):
    for round_number in (0, 7, 29):
        page.fill("#round", str(round_number))
        values = read_round_values(page)
        record = dict(dcm.show(attacked_run.path, round=round_number)[0].rows)
        assert values["votes"] == record["votes"]
        actual = [float(values[column]) for column in ("error", "X_2_1", "weight_3")]
        expected = [
            attacked_run.error[round_number],
            attacked_run.solution[round_number, 1, 0],
            attacked_run.weights[round_number, 2],
        ]
        assert actual == pytest.approx(expected, rel=1e-3)
        marked = (
            page.locator("#node-statuses div", has_text="marked (").locator(".scrollable").all_inner_texts()
        )
        assert ("".join(marked) or "none") == record["marked"]
        assert page.inner_text("#command") == f"dcm show DIR --round {round_number}"


def test_next_event_button_moves_from_the_first_mark_to_the_silencing(page):
    assert (page.input_value("#round"), page.is_disabled("#previous-event")) == ("5", True)
    page.click("#next-event")
    assert page.input_value("#round") == "10"
    assert "silenced by this record (12)" in page.inner_text("#node-statuses")


def test_click_in_the_heatmap_selects_the_round_at_that_position(page):
    page.fill("#round", "22")
    cursor, image = (page.locator(f"#marks .{name}").bounding_box() for name in ("cursor", "figure-image"))
    page.fill("#round", "999")
    expect(page.locator("#marks .cursor")).to_be_hidden()
    page.click(
        "#marks .figure-image", position={"x": cursor["x"] + cursor["width"] / 2 - image["x"], "y": 60}
    )
    assert page.input_value("#round") == "22"


def test_round_box_keeps_the_text_that_is_being_typed(page):
    page.fill("#round", "205")
    assert "Round 205 is not available" in page.inner_text("#round-error")
    page.fill("#round", "20")
    for key, expected_text in [
        ("End", "20"),
        ("5", "205"),
        ("Home", "205"),
        ("Delete", "05"),
        ("Delete", "5"),
    ]:
        page.press("#round", key)
        assert page.input_value("#round") == expected_text
    page.press("#round", "1")
    assert (page.input_value("#round"), page.input_value("#slider")) == ("15", "15")
    assert (read_round_values(page)["t"], page.inner_text("#round-error")) == ("0.525", "")


def test_event_button_keeps_the_focus_at_the_last_event(page):
    page.focus("#next-event")
    for _ in range(5):
        page.keyboard.press("Enter")
    assert page.is_disabled("#next-event")
    last_event_round = page.input_value("#round")
    page.keyboard.press("Enter")
    expect(page.locator("#next-event")).to_be_focused()
    assert page.input_value("#round") == last_event_round


def test_values_are_rounded_once_over_the_whole_range_of_floats(open_report, attacked_run, tmp_path):
    generator = random.Random(0)
    values = [0.422949, -0.422951, 9.99951, 2e46, 3e-60, 0.0, 12345678.0]
    # Each of these is within 1e-9 of a tie.
    values += [
        float(f"{generator.randrange(1000, 10000)}{tail}e{generator.randrange(-300, 290)}")
        for tail in ("4999999", "5000001") * 10
    ]
    report_page = build_run_page(attacked_run.path)
    history = report_page.build_inspector_data.args[0]
    history.columns["error"][:] = [*values, math.inf, -math.inf, math.nan]
    write_without_images(report_page, tmp_path)
    page = open_report(tmp_path)
    texts = page.evaluate(
        """() => Array.from({ length: 30 }, (_, round) => {
            const slider = Object.assign(document.getElementById("slider"), { value: round });
            slider.dispatchEvent(new Event("input"));
            const rows = [...document.getElementById("round-values").rows];
            return rows.find((row) => row.cells[0].textContent === "error").cells[1].textContent;
        })"""
    )
    assert texts[0] == "0.4229"
    assert list(map(Decimal, texts[:-3])) == [Context(prec=4).create_decimal(value) for value in values]
    assert texts[-3:] == ["∞", "-∞", ""]


def test_clipped_table_says_so_and_keeps_the_node_names_in_view(page):
    page.set_viewport_size({"width": 390, "height": 800})
    appendix = page.locator(".appendix", has=page.get_by_role("region", name="Nodes", include_hidden=True))
    appendix.locator("summary").click()
    expect(appendix.locator(".scroll-hint")).to_have_text("Continues: scroll down ↓ and right →")
    assert (
        appendix.locator(".scrollable").evaluate("(table) => (table.scrollLeft = 9999, table.scrollLeft)")
        > 99
    )
    name_cell = appendix.locator("td").first
    assert (name_cell.inner_text(), 0 <= name_cell.bounding_box()["x"] < 30) == ("w1.1", True)
    name_cell.evaluate("(cell) => cell.textContent = 'x'.repeat(64)")
    assert name_cell.bounding_box()["width"] < 390 / 2
    assert name_cell.evaluate("(cell) => cell.scrollWidth <= cell.clientWidth")
    expect(page.locator("section", has_text="Summary").locator(".scroll-hint").first).to_be_hidden()


def test_banner_names_the_silenced_workers_and_the_faulty_aggregator(page):
    notes = page.locator("#node-notes li").all_inner_texts()
    assert notes[2].startswith("Proven fault: a3 signed two different reports in round 0")
    assert notes[:2] == [
        f"Silenced in round 10: {', '.join(list_colluders(3))}.",
        "Faulty in the scenario: a3.",
    ]
    tiles = dict(zip(*(page.locator(f".tiles {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))
    assert tiles["attacking workers silenced"] == "12 of 12"
    assert tiles["honest workers silenced"] == "0 of 8"
    assert tiles["faulty aggregators proven"] == "1 of 1"


@pytest.mark.parametrize("fixture_name", ["diffusion", "fit", "znn"])
def test_failed_page_has_no_values_from_the_finding_on(open_report, tmp_path, fixture_name):
    directory = shutil.copytree(FORMAT_1_DIRECTORY / fixture_name, tmp_path / "run")
    scale_error(directory, round_number=2, factor=1.1)
    write_without_images(build_run_page(directory), directory)
    page = open_report(directory)
    range_note = "The data end at the finding in round 2: 2 rounds passed (rounds 0 to 1)."
    for text in page.locator("#audit-banner, #range-note, figcaption").all_inner_texts():
        assert range_note in text
    for round_number in (2, 3):
        page.fill("#round", "1")
        assert "error" in read_round_values(page)
        page.fill("#round", str(round_number))
        assert (read_round_values(page), page.inner_text("#node-statuses")) == ({}, "")
        assert f"Round {round_number} is not available" in page.inner_text("#round-error")


def test_banner_with_a_warning_is_not_green(open_report, page, attacked_run, tmp_path, monkeypatch):
    def get_background():
        return page.locator("#audit-banner").evaluate("(banner) => getComputedStyle(banner).backgroundColor")

    sound_background = get_background()
    monkeypatch.setattr(ZnnScenario, "get_result_warnings", lambda scenario, summary: ["<b>Unreliable</b>"])
    write_without_images(build_run_page(attacked_run.path), tmp_path)
    open_report(tmp_path)
    assert get_background() != sound_background
    assert page.inner_text("#audit-banner h2").endswith("The result has a warning")
    assert page.inner_text(".result-warning") == "Warning: <b>Unreliable</b>"


def test_diffusion_page_without_rows_shows_the_certified_rounds(open_report, tmp_path):
    """A finding in the evidence ends the audit before it derives any row of rounds.csv."""
    directory = shutil.copytree(FORMAT_1_DIRECTORY / "diffusion", tmp_path / "run")
    evidence_path = directory / "evidence" / "rounds.bin"
    evidence_path.write_bytes(evidence_path.read_bytes()[:-10])
    write_without_images(build_run_page(directory), directory)
    page = open_report(directory)
    assert "finding in round 3: 3 rounds passed" in page.inner_text("#range-note")
    page.fill("#round", "2")
    assert list(read_round_values(page)) == ["votes"]


def test_inspector_follows_a_replaced_aggregator(open_report, tmp_path):
    directory, replacements = tmp_path / "run", [{"node": "a1", "round": 2}]
    result = run_signed("paper", directory, rounds=8, replacements=replacements)
    write_without_images(build_run_page(directory), directory)
    page = open_report(directory)
    [replacement_round] = [node["admitted"] for node in result.nodes if node["node"] == "a1.2"]
    assert f"Replaced: a1 by a1.2 in round {replacement_round}." in page.inner_text("#node-notes")
    for round_number in (0, replacement_round, replacement_round + 1, 7):
        page.fill("#round", str(round_number))
        record = dict(dcm.show(directory, round=round_number)[0].rows)
        assert read_round_values(page)["votes"] == record["votes"]
        statuses = page.inner_text("#node-statuses")
        assert ("replaced (1)" in statuses) == ("a1.2" in statuses) == (round_number > replacement_round)
        assert "w4.5" in statuses


def test_stick_figure_follows_the_slider(open_report, tmp_path):
    directory, motion = tmp_path / "run", {"position": [0, 0, "t^2/2"], "rpy": None}
    overrides = {f"equation__{key}": value for key, value in motion.items()}
    run_unsigned(
        "two-arms", directory, rounds=40, groups=[{"model": "znn5", "workers": 1}], attacks=[], **overrides
    )
    report_page = build_run_page(directory)
    assert {"tool-path", "grasp-error", "joints-1", "joints-2"} < {
        figure.name for figure in report_page.figures
    }
    write_without_images(report_page, directory)
    page = open_report(directory)

    def read_heights(round_number):
        """The first arm's base, shoulder and tool, upwards on the screen."""
        page.locator("#slider").fill(str(round_number))
        points = page.locator("#stick-figure .arm").first.get_attribute("points").split()
        return [-float(points[index].split(",")[1]) for index in (0, 1, -1)]

    (base, shoulder, first_tool), (*_, last_tool) = read_heights(0), read_heights(39)
    assert (last_tool - first_tool) / (shoulder - base) == pytest.approx(0.08 / 0.333, rel=0.05)
    page.click("#play")
    expect(page.locator("#play")).to_have_text("Play", timeout=60_000)
    assert "after round 39" in page.inner_text("#stick-figure figcaption")
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

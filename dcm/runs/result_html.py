"""The HTML view of a result in a notebook."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from dcm.plotting.text_formatting import format_text
from dcm.scenarios.kinds import get_scenario_class
from dcm.workload.scenario import Scenario
from dcm.workload.summary import Trait, select_keys

MAX_NOTE_LENGTH = 1000
MAX_TABLE_ROWS = 50

# The two classes keep MathJax from typesetting a user's "$". The colours suit light and dark themes.
_TEMPLATE = """\
<div class="dcm-result tex2jax_ignore mathjax_ignore">
<p><b>{{ name }}</b> · {{ kind }} run · <b>{{ status }}</b></p>
{% for warning in warnings %}
<p style="border-left: 4px solid #e69f00; padding-left: 0.6em"><b>Warning:</b> {{ warning }}</p>
{% endfor %}
<p>{{ verification }}</p>
{% for header, rows, note in tables %}
<table>
{% if header %}
<thead><tr>{% for cell in header %}<th style="text-align: left">{{ cell }}</th>{% endfor %}</tr></thead>
{% endif %}
{% for row in rows %}
<tr>{% for cell in row %}<td style="text-align: left; padding-right: 1em">{{ cell }}</td>{% endfor %}</tr>
{% endfor %}
</table>
{% if note %}<p>{{ note }}</p>{% endif %}
{% endfor %}
</div>"""


def render_result_html(
    scenario: Scenario | None,
    summary: Mapping[str, Any],
    warnings: Sequence[str],
    array_names: Sequence[str],
    path: Path | None,
    is_audited: bool,
) -> str:
    traits = Trait.METADATA | Trait.IDENTITY | Trait.NOT_PRINTED | Trait.SEALED_ONLY
    omitted_keys = set(select_keys(get_scenario_class(summary["kind"]).summary_type, traits))
    tables: list[tuple[Sequence[str], Sequence[Sequence[object]], str]] = []
    if kind_table := scenario and scenario.tabulate_summary(summary):
        omitted_keys |= {*kind_table.replaced_keys, *kind_table.minor_keys}
        note = format_text(kind_table.note, MAX_NOTE_LENGTH)
        if len(kind_table.rows) > MAX_TABLE_ROWS:
            note += f" The first {MAX_TABLE_ROWS} of {len(kind_table.rows):,} rows are shown."
        tables.append((kind_table.header, kind_table.rows[:MAX_TABLE_ROWS], note))
    fields = {
        key: [f"{name} {format_text(item)}" for name, item in value.items()]
        if isinstance(value, dict)
        else value
        for key, value in summary.items()
        if key not in omitted_keys and value != []
    }
    fields["arrays"] = list(array_names)
    if path:
        fields["path"] = str(path)
    if plugin_files := summary.get("plugins"):
        fields["plug-ins, for --plugin"] = sorted(set(plugin_files.values()))
    tables.append(((), list(fields.items()), ""))

    if summary["status"] == "stopped":
        warnings = [f"the run stopped; its unaudited reason is: {summary.get('reason')}", *warnings]
    elif summary["status"] == "unfinished":
        warnings = ["the run was interrupted, or is still in progress", *warnings]
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, finalize=lambda value: format_text(value, MAX_NOTE_LENGTH)
    )
    return environment.from_string(_TEMPLATE).render(
        {key: summary[key] for key in ("name", "kind", "status")},
        warnings=warnings,
        verification=_describe_verification(scenario, summary, path, is_audited),
        tables=tables,
    )


def _describe_verification(
    scenario: Scenario | None, summary: Mapping[str, Any], path: Path | None, is_audited: bool
) -> str:
    if is_audited and scenario and scenario.masked_sites:
        return "Audit passed, but the fit rests on the sums of the sites, which are unchecked."
    if is_audited:
        return "Audit passed: the recorded rounds were derived again from their signed messages."
    if summary["signature"] == "none":
        return "Not audited: the run is unsigned."
    if path is None:
        return "Not audited: the run kept no directory."
    return "Not audited: dcm.open_run(path, audit=True) verifies these numbers."

import io
import zipfile
from datetime import datetime, timedelta
from xml.sax.saxutils import escape

from dcm.tables import Table


def create_table(text, **options):
    return Table("f.csv", text.encode(), **options)


def create_column_table(*cells, name="x"):
    """Create a semicolon-separated table whose column `name` holds `cells`."""
    return create_table("\n".join([f"id;{name}", *(f"a;{cell}" for cell in cells)]))


def create_archive(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def format_xlsx_cell(reference, value):
    if isinstance(value, datetime):
        return f'<c r="{reference}" s="1"><v>{(value - datetime(1899, 12, 30)) / timedelta(days=1)}</v></c>'
    if not isinstance(value, str):
        return f'<c r="{reference}"><v>{value}</v></c>'
    if value.startswith("#"):
        return f'<c r="{reference}" t="e"><v>{value}</v></c>'
    return f'<c r="{reference}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'


def create_xlsx(sheets, column_letters="BCDEF"):
    """`sheets` maps each sheet name to a dict of rows by row number."""
    schemas = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    members, entries, relationships = {}, "", ""
    for index, (name, rows) in enumerate(sheets.items()):
        entries += f'<sheet name="{name}" sheetId="{index + 1}" r:id="r{index}"/>'
        relationships += (
            f'<Relationship Id="r{index}" Type="{schemas}/worksheet" Target="worksheets/sheet{index}.xml"/>'
        )
        data = ""
        for number, row in rows.items():
            cells = map(
                format_xlsx_cell, (f"{letter}{number}" for letter in column_letters), row, strict=False
            )
            data += f'<row r="{number}">{"".join(cells)}</row>'
        members[f"xl/worksheets/sheet{index}.xml"] = f"<worksheet><sheetData>{data}</sheetData></worksheet>"
    members["_rels/.rels"] = (
        f'<Relationships><Relationship Id="r" Type="{schemas}/officeDocument" Target="xl/workbook.xml"/>'
        "</Relationships>"
    )
    members["xl/workbook.xml"] = f'<workbook xmlns:r="{schemas}"><sheets>{entries}</sheets></workbook>'
    members["xl/_rels/workbook.xml.rels"] = f"<Relationships>{relationships}</Relationships>"
    members["xl/styles.xml"] = (
        '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>'
    )
    return create_archive(members)


def create_ods(rows, repeat_count=1):
    """Create a workbook of one sheet, whose last row and its last cell occur `repeat_count` times."""
    data = ""
    for row in rows:
        count = repeat_count if row is rows[-1] else 1
        data += f'<table:table-row table:number-rows-repeated="{count}">'
        for index, value in enumerate(row, 1):
            kind = '"string" office:string-value' if isinstance(value, str) else '"float" office:value'
            data += (
                f'<table:table-cell table:number-columns-repeated="{count if index == len(row) else 1}" '
                f'office:value-type={kind}="{escape(str(value))}"/>'
            )
        data += "</table:table-row>"
    sheet = f'<table:table table:name="S">{data}</table:table>'
    return create_archive(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:spreadsheet>{sheet}</office:spreadsheet>",
        }
    )

import re

import dcm


def replace_in_file(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count == 1
    path.write_text(text)


def locate_finding(run_directory, **options):
    finding = dcm.audit(run_directory, **options).finding
    return finding.file, finding.round, finding.rule

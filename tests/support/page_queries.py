"""Queries on report pages and figure files, shared by the tests of run and sweep reports."""

from xml.etree import ElementTree

INJECTION_TEXT = '</title></script><script>document.title="ran"</script> $x^$ =1+1 {{ 7*7 }}'


def read_svg_texts(svg_path):
    return [element.text for element in ElementTree.parse(svg_path).iter("{http://www.w3.org/2000/svg}text")]


def find_figure(page, name):
    return next(figure for figure in page.figures if figure.name == name)

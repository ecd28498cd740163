"""The code in the manual's pages."""

import re
import runpy

from native import ROOT

PAGES = {page.name: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def blocks(page, language):
    found = re.findall(rf"(?ms)^(<!-- not run: [^\n]*\n+)?```{language}\n(.*?)^```$", PAGES[page].read_text())
    return [code for is_left_out, code in found if not is_left_out]


def run_python(page, folder, given=""):
    """From a file, in which the script language finds its functions' text."""
    (folder / "page.py").write_text("\n".join([given, *blocks(page, "python")]))
    runpy.run_path(str(folder / "page.py"))

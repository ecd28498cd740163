"""Fills page.html with a profile. The page's own script draws it, and sets every name as text."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from importlib import resources
from typing import Any

_MOST_CODE = 400_000
_DIRECTIVE = re.compile(
    r"^\s*\.(?:attribute|cfi_|p2align|file|text|type|size|globl|section|ident|att_syntax).*\n", re.MULTILINE
)


def _readable(code: bytes) -> str:
    text = _DIRECTIVE.sub("", code.decode(errors="backslashreplace"))
    return text if len(text) <= _MOST_CODE else text[:_MOST_CODE] + "\n... get_source() gives the rest"


def render_page(title: str, profile: dict[str, Any], report: dict[str, Any], code: Sequence[bytes]) -> str:
    details = {kernel["name"]: {**kernel, "callers": None} for kernel in report["kernels"]}
    for kernel, text in zip(details.values(), code, strict=False):
        kernel["code"] = _readable(text)
    data = profile | {"title": title, "details": details}
    data |= {key: report.get(key) for key in ("memory", "weight_bytes")}
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    # With no "<" in it, the data cannot end the element that holds it.
    return template.replace("@DATA@", json.dumps(data).replace("<", "\\u003c"))

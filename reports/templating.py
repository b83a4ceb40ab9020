"""The Jinja environments. Both escape every value, each in its own language."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from poolcheck.findings import notation
from poolcheck.findings.notation import printable
from poolcheck.reports import bug_words, remarks, verdict
from poolcheck.reports.broken_rules import broken_rule
from poolcheck.reports.model_answer import answer_lines
from poolcheck.reports.nodes import node_lines
from poolcheck.reports.upstream import upstream_link

_URL = re.compile(r"(https?://[\w./#?=&%+~-]*[\w/])", re.ASCII)


class Markdown(str):
    """Markdown that is ready as it is."""


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def fenced(text: str, language: str = "") -> Markdown:
    """A code block that no run of backticks in `text` can end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return Markdown(f"{fence}{language}\n{printable_lines(text.rstrip())}\n{fence}")


def markdown_text(value: object) -> str:
    if isinstance(value, Markdown):
        return value
    parts = _URL.split(printable(" ".join(str(value).split())))
    return "".join(f"<{part}>" if n % 2 else _escaped(part) for n, part in enumerate(parts))


def _escaped(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is no emphasis, and so many names have one.
    return re.sub(r"[\\`*\[\]|~$@#!]|(?<!\w)_|_(?!\w)", r"\\\g<0>", text)


def _html_text(value: object) -> object:
    return printable_lines(value) if type(value) is str else value


def _linked(text: str) -> Markup:
    link = Markup('<a href="{0}" rel="noreferrer">{0}</a>')
    parts = _URL.split(printable(text))
    return Markup().join(link.format(part) if n % 2 else part for n, part in enumerate(parts))


def render(template: str, **values: object) -> str:
    return _environment(".html" in template).get_template(template).render(values)


@cache
def _environment(html: bool) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=html,
        finalize=_html_text if html else markdown_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"fenced": fenced, "thousands": "{:,}".format, "linked": _linked}
    environment.filters["verbatim"] = Markdown
    environment.globals |= {
        "notation": notation,
        "words": bug_words,
        "broken_rule": broken_rule,
        "verdict": verdict,
        "remarks": remarks,
        "answer_lines": answer_lines,
        "node_lines": node_lines,
        "upstream_link": upstream_link,
    }
    return environment

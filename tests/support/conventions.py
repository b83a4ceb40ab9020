"""The table of conventions in docs/dialects.md. `python tests/support/conventions.py` renews it."""

from pathlib import Path

from poolcheck.dialects.dialect import BUILT_IN, PORTABLE, RULES, dialect_of

PAGE = Path(__file__).parents[2] / "docs/dialects.md"
START, END = "<!-- conventions -->", "<!-- /conventions -->"


def table():
    """A cell is empty where a dialect keeps the portable rule."""
    others = [dialect_of(name) for name in BUILT_IN if name != PORTABLE.name]
    head = ["Rule", "Key", *(f"`{dialect.name}`" for dialect in [PORTABLE, *others])]
    rows = [head, ["---"] * len(head)]
    for key, rule in RULES.items():
        cells = [dialect.departures().get(key, "") for dialect in others]
        rows.append([rule.about, f"`{key}`", PORTABLE.rules[key], *cells])
    return "\n".join(f"| {' | '.join(row)} |".replace("  ", " ") for row in rows)


def renewed(page):
    before, _, rest = page.partition(START)
    _, _, after = rest.partition(END)
    note = "An empty cell is as in `portable`. `core/dialects/` has the source of each rule."
    return f"{before}{START}\n{table()}\n\n{note}\n{END}{after}"


if __name__ == "__main__":
    PAGE.write_text(renewed(PAGE.read_text()))

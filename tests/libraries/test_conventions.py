"""The dialect files, and the table that is made from them. These need no library."""

import pytest
from conventions import PAGE, renewed

from poolcheck import Case
from poolcheck.cases.validity import validity
from poolcheck.dialects.dialect import dialect_of


def test_the_table_says_what_the_dialect_files_say():
    page = PAGE.read_text()
    assert page == renewed(page), "run `python tests/support/conventions.py`"


@pytest.mark.parametrize("name", ["openvino", "tensorflow", "litert", "jax"])
def test_every_departure_has_a_source(name):
    dialect = dialect_of(name)
    assert set(dialect.departures()) <= set(dialect.sources) <= set(dialect.rules)


@pytest.mark.parametrize(
    ("fields", "is_open"),
    [
        ({"op": "avg"}, True),
        ({"op": "avg", "count_include_pad": True}, False),
        ({"op": "max"}, False),
    ],
)
def test_openvino_may_refuse_a_wide_pad_only_where_it_is_not_counted(fields, is_open):
    case = Case.from_dict({"input_shape": [1, 1, 3], "kernel": 2, "pads": 2, **fields})
    invalid, open_point = validity(case, dialect_of("openvino"))
    assert (invalid, bool(open_point)) == ("", is_open)

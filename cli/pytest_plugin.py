"""The pytest plug-in's options. Every pytest run loads this file, so it imports nothing of ours."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("poolcheck", "conformance of pooling operators")
    group.addoption(
        "--poolcheck-backend",
        action="append",
        default=[],
        metavar="SPEC",
        help="add a test for each op and rank of this backend; repeat for more",
    )
    group.addoption(
        "--poolcheck-profile",
        default="",
        metavar="NAME",
        help="quick, default or thorough; with a baseline, by default the one that it recorded",
    )
    group.addoption(
        "--poolcheck-strict", action="store_true", help="fail also if a known fault now passes"
    )
    group.addoption(
        "--poolcheck-seed", type=int, metavar="N", help="seeds the search, by default as recorded"
    )
    group.addoption(
        "--poolcheck-baseline", metavar="FILE.toml", help="known faults, as expected failures"
    )


@pytest.hookimpl(trylast=True)  # After a conftest.py has had its say on the options.
def pytest_configure(config: pytest.Config) -> None:
    if config.option.poolcheck_backend:
        from poolcheck.cli.pytest_items import Collection

        config.pluginmanager.register(Collection(config), "poolcheck-gate")

"""Hypothesis profiles, and `pytest suites` as the conformance gate."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_ROOT = Path(__file__).parent
_UNTIMED = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", max_examples=100, derandomize=True, **_UNTIMED)
settings.register_profile("thorough", max_examples=5000, derandomize=False, **_UNTIMED)
settings.load_profile("seeded")


def pytest_configure(config: pytest.Config) -> None:
    asked = [(config.invocation_params.dir / path).resolve() for path in config.args]
    if (_ROOT / "suites").resolve() not in asked:
        return
    from poolcheck.adapters.registry import FRAMEWORKS, is_installed

    options = config.option
    options.poolcheck_backend = options.poolcheck_backend or list(filter(is_installed, FRAMEWORKS))
    options.poolcheck_baseline = options.poolcheck_baseline or str(_ROOT / "baselines/pinned.toml")

"""What a run is asked to do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.errors import UsageError, choose
from poolcheck.ops import OPS
from poolcheck.runner.gate.lock import Lock
from poolcheck.suites import blocks
from poolcheck.suites.blocks import DEFAULT_SUITES, DRAWN_SUITES, GUIDED
from poolcheck.suites.profiles import PROFILES, Profile


@dataclass(frozen=True)
class Plan:
    suites: Sequence[str] = DEFAULT_SUITES
    # If the user names no profile or seed, those that were recorded hold.
    profile: str = ""
    seed: int | None = None
    minutes: float | None = None
    asked: Space = Space()  # noqa: RUF009  # What flags such as --op have narrowed the run to.
    is_update: bool = False  # Whether the run records a baseline.
    keeps_answers: bool = False  # That update is on a second kind of CPU.
    learns_regions: bool = True  # That update searches on, to learn where each fault can show.
    runs_every_pin: bool = True  # Or only those of `suites`, as the user has named these.
    of_a_model: bool = False  # The replayed cases are a model's pools.
    shrinks: bool = True
    strict: bool = False
    # `after` sets these: whether the user has asked for more than was recorded.
    has_larger_profile: bool = False
    has_other_seed: bool = False

    def check(self) -> None:
        """Refuse it before any backend is loaded."""
        blocks.profile_named(self.profile or "default")
        if not any(self.listed.values()) and not self.drawn and GUIDED not in self.suite_names:
            raise UsageError("the suites have no cases")
        either = Space.of({"op": list(OPS), "quantization": [False, True]})
        if not (either & self.asked).variants:
            raise UsageError(self.asked.why_empty())

    def after(self, lock: Lock) -> Plan:
        """With the profile and the seed that were recorded, where the user has named none."""
        named = self.profile and choose("profile", self.profile, PROFILES)
        seed = self.seed if self.seed is not None else lock.seed
        by_size = ["", *PROFILES]
        return replace(
            self,
            profile=named or lock.profile or "default",
            seed=seed or 0,
            has_larger_profile=by_size.index(named) > by_size.index(lock.profile),
            has_other_seed=seed != lock.seed,
        )

    @property
    def is_narrowed(self) -> bool:
        """Whether a flag such as --op leaves some cases out."""
        return bool(self.asked.allowed)

    @cached_property
    def work(self) -> Profile:
        return blocks.profile_named(self.profile or "default")

    @cached_property
    def suite_names(self) -> list[str]:
        return blocks.suite_names(self.suites)

    @cached_property
    def drawn(self) -> list[str]:
        """The suites that are drawn blindly, within what a backend offers."""
        return [suite for suite in self.suite_names if suite in DRAWN_SUITES]

    @cached_property
    def listed(self) -> dict[str, list[Case]]:
        """The cases of the suites that are files, ours or the user's."""
        files = (suite for suite in self.suite_names if suite not in (*DRAWN_SUITES, GUIDED))
        return {suite: blocks.listed_cases(suite) for suite in files}

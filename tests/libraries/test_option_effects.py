"""Each option of the further libraries is shown to be in effect."""

import pytest
from option_effects import LIBRARY_EFFECTS, assert_in_effect


def marked(effect):
    library = effect.spec.partition("@")[0]
    return pytest.param(effect, marks=getattr(pytest.mark, library), id=effect.spec)


@pytest.mark.parametrize("effect", [marked(effect) for effect in LIBRARY_EFFECTS])
def test_the_library_shows_the_option(effect, tmp_path):
    assert_in_effect(effect, tmp_path)

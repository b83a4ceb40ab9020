import pytest

from poolcheck.reports.short_names import short_names

BOARD = "qemu-system-arm -M mps3-an547 -display none -serial none -semihosting -kernel"


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        (f"src/kernel.c@runner={BOARD}", "kernel.c@qemu-system-arm"),
        ("exec:qemu-aarch64 -L /usr/aarch64-linux-gnu build/release/pool", "exec:pool"),
        (
            "onnxruntime@opset=19,python=/home/me/envs/old/bin/python3",
            "onnxruntime@opset=19,python=old",
        ),
    ],
)
def test_a_long_spec_gets_a_short_name(spec, name):
    assert short_names([spec, "torch"]) == {spec: name}


def test_two_backends_never_share_a_name():
    specs = [f"{folder}/kernel.c@runner={BOARD}" for folder in ("old", "new")]
    assert len({*short_names(specs).values()}) == 2


def test_the_long_spec_is_printed_once(made_up, printed):
    report, spec = made_up({}, {"id": "second"}), f"kernel.c@runner={BOARD}"
    report.backends[0].spec = spec
    for finding in report.findings:
        finding.backend = spec
    text = " ".join(printed(report))
    assert text.count("mps3-an547") == 1 and text.count("kernel.c@qemu-system-arm") > 2

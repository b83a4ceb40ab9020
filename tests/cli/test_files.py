"""No command overwrites what it reads, or what a person has written."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from driving import COMMAND, DATA, case_file, line, mutant
from typer.testing import CliRunner

from poolcheck.cli.main import app
from poolcheck.cli.outputs import Outputs
from poolcheck.errors import UsageError
from poolcheck.findings.report_schema import read_report, report_json
from poolcheck.reports.junit import junit_xml
from poolcheck.reports.ownership import check_replaceable
from poolcheck.reports.pages import html_page, markdown_summary

REPORT = DATA / "formats/report-1.json"
OLD = DATA / "formats/outputs-0.2.0"
CASE = line("max", [1, 2, 3], 2)
FLAGS = ["--json", "--junit", "--html", "--markdown"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def run(command):
    """In this process: none of these starts a worker."""
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).output


def refused(command, why):
    before = files()
    with pytest.raises(UsageError, match=why):
        run(command)
    assert files() == before


@pytest.mark.parametrize("flag", FLAGS)
@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("run -b k.py:pool", "k.py"),
        ("run -b k.py:pool", "soft"),
        ("run -b k.py:pool", "hard"),
        ("run -b k:pool", "k.py"),
        ("run -b k.c", "k.c"),
        ("compare kernels k.py:pool", "k.py"),
        ("run -b kernels --dialect d.toml", "d.toml"),
        ("run -b kernels --dialect d.toml", "base.toml"),
        ("run -b kernels@dialect=d.toml", "base.toml"),
        ("run -b kernels --suite cases", "cases/deep/report.json"),
        ("replay cases -b kernels", "cases/deep/report.json"),
        ("replay cases/deep/report.json", "cases/../cases/deep/report.json"),
        ("run -b kernels --baseline known.toml", "known.toml"),
        ("run -b kernels --baseline known.toml --update-baseline", "known.lock"),
        ("model m.onnx", "m.onnx"),
        ("model m.onnx -b k.py:pool", "k.py"),
    ],
)
def test_an_input_is_no_output(command, flag, file):
    # Each is empty or a report, so that only its being read protects it.
    for name in "k.py", "k.c", "base.toml", "known.toml", "m.onnx":
        Path(name).touch()
    Path("d.toml").write_text('extends = "base.toml"')
    Path("soft").symlink_to("k.py")
    Path("hard").hardlink_to("k.py")
    Path("cases/deep").mkdir(parents=True)
    shutil.copy(REPORT, "cases/deep/report.json")
    refused(f"{command} {flag} {file}", "this command reads that file")


def test_a_dialect_file_is_no_baseline_and_two_outputs_need_two_files():
    Path("d.toml").write_text("# Nothing yet.\n")
    refused("run -b kernels --dialect d.toml --baseline d.toml --update-baseline", "reads")
    refused("run -b kernels --json a --html ./a", "two outputs")
    Outputs(json=Path(os.devnull), html=Path(os.devnull)).open()


@pytest.mark.parametrize("flag", FLAGS)
@pytest.mark.parametrize(
    "text",
    [
        "import poolcheck\n",
        '{"findings": ["poolcheck is slow"]}',
        "## poolcheck: my notes\n\n- one\n",
        '<?xml version="1.0"?><testsuites name="pytest tests"><testsuite name="poolcheck"/>',
        " " * 2000 + "x",
    ],
)
def test_a_person_s_file_is_no_output(flag, text):
    Path("mine").write_text(text)
    refused(f"run -b kernels {flag} mine", "not a report of poolcheck's")


@pytest.mark.parametrize("write", [report_json, junit_xml, html_page, markdown_summary])
def test_our_own_report_is_replaced_until_someone_adds_to_it(write):
    content = write(read_report(REPORT))
    content = content if isinstance(content, bytes) else content.encode()
    for ours in b"", b"\n", content, content.replace(b"\n", b"\r\n"):
        Path("out").write_bytes(ours)
        check_replaceable(Path("out"))
    edits = [content + b"\n- Ask Ada about this\n"]
    if write in (html_page, markdown_summary):
        edits.append(content.replace(b"failing", b"harmless"))
    for edited in edits:
        Path("out").write_bytes(edited)
        with pytest.raises(UsageError, match="edited"):
            check_replaceable(Path("out"))


@pytest.mark.parametrize("name", ["summary.md", "junit.xml", "page.html"])
def test_a_report_of_the_last_release_is_replaced(name):
    check_replaceable(Path(shutil.copy(OLD / name, name)))
    Path(name).write_text(Path(name).read_text() + "\nMy notes.\n")
    with pytest.raises(UsageError):
        check_replaceable(Path(name))


def test_streams_and_the_job_summary_are_appended_to(tmp_path):
    for name in "log", "summary", "three":
        Path(name).write_text("earlier")
    replay = " ".join([*COMMAND, "replay", str(case_file(tmp_path, CASE)), "-b", mutant("plain")])
    script = f"""{{ echo first; {replay} --junit /dev/stdout --json /dev/stderr --html /dev/fd/3 \
        --markdown "$GITHUB_STEP_SUMMARY"; echo last; }} > out 2>> log 3>> three"""
    subprocess.run(script, shell=True, env=os.environ | {"GITHUB_STEP_SUMMARY": "summary"})
    out = Path("out").read_text()
    assert out.startswith("first\n<?xml") and out.endswith("Judged 1 case.\nlast\n")
    assert out.index("</testsuites>") < out.index("Passed")
    assert (
        Path("log").read_text().startswith("earlier") and '"status": 0' in Path("log").read_text()
    )
    assert Path("three").read_text().startswith("earlier<!doctype html>")
    assert Path("summary").read_text().startswith("earlier\n\n## poolcheck: ")


def report_with(*numbers):
    document = json.loads(REPORT.read_text())
    document["findings"] = [document["findings"][n] | {"id": f"id-{n}"} for n in numbers]
    Path("r.json").write_text(json.dumps(document))


def names(folder):
    return sorted(path.name for path in Path(folder).glob("[!.]*"))


@pytest.mark.parametrize("name", ["index.md", "id-0.py", "id-0.md"])
def test_repro_leaves_a_person_s_file(name):
    report_with(0)
    Path(name).write_text("# Findings\n\nMine.\n")
    refused("repro r.json --out .", f"{name}: poolcheck did not write")


def test_repro_removes_stale_scripts_and_keeps_edited_findings():
    report_with(0, 1, 2)
    run("repro r.json --out bugs")
    Path("bugs/mine.py").write_text("mine")
    edited = Path("bugs/id-1.md")
    edited.write_text(text := edited.read_text().replace("To reproduce", "Steps"))
    for numbers in (0, 1), (0,):
        report_with(*numbers)
        assert "Kept bugs/id-1.md" in run("repro r.json --out bugs")
        assert names("bugs") == ["id-0.md", "id-0.py", "id-1.md", "id-1.py", "index.md", "mine.py"]
        assert edited.read_text() == text
    edited.unlink()
    run("repro r.json --out bugs")
    assert names("bugs") == ["id-0.md", "id-0.py", "index.md", "mine.py"]


def test_repro_onto_a_folder_of_the_last_release_loses_nothing():
    shutil.copytree(OLD / "bugs", "bugs")
    noted, changed = sorted(Path("bugs").glob("*-*.md"))
    noted.write_text(noted.read_text() + "\nFiled.\n")
    changed.write_text(changed.read_text().replace("To reproduce", "Steps"))
    before = files()
    report_with(0)
    assert ".poolcheck-replaced" in run("repro r.json --out bugs")
    run("repro r.json --out bugs")
    assert {*names("bugs")} == {"id-0.md", "id-0.py", "index.md", noted.name, f"{noted.stem}.py"}
    assert set(before.values()) <= set(files().values())


def test_a_record_cannot_lead_out_of_its_folder():
    report_with(0)
    run("repro r.json --out bugs")
    shutil.copy("bugs/id-0.py", "mine.py")
    record = Path("bugs/.poolcheck-repro.json")
    digests = json.loads(record.read_text())
    record.write_text(json.dumps(digests | {"../mine.py": digests["id-0.py"]}))
    run("repro r.json --out bugs")
    assert Path("mine.py").exists()


@pytest.mark.parametrize(
    ("form", "name"), [("jsonl", "vectors.jsonl"), ("c", "poolcheck_vectors.h")]
)
def test_export_replaces_only_its_own_unedited_files(tmp_path, form, name):
    command = f"export --suite cases.jsonl --format {form} --out v"
    for values in [1, 2, 3], [4, 5, 77]:
        case_file(tmp_path, CASE | {"input": values})
        run(command)
    file = Path("v", name)
    assert "77" in file.read_text() and not Path("v/.poolcheck-replaced").exists()
    file.write_text(edited := file.read_text().replace("77", "78"))
    refused(command, "edited")
    Path("v/.poolcheck-export.json").unlink()  # As the last release left it.
    run(command)
    assert Path(f"v/.poolcheck-replaced/{name}.1.bak").read_text() == edited != file.read_text()
    shutil.rmtree("v")
    Path("v").mkdir()
    file.write_text("mine")
    refused(command, "poolcheck did not write")


@pytest.mark.parametrize("suite", ["v", "v/vectors.jsonl"])
def test_export_leaves_its_own_input(tmp_path, suite):
    case_file(tmp_path, CASE, line("avg", [1, 2], 2))
    run("export --suite cases.jsonl --format jsonl --out v")
    refused(f"export --suite {suite} --op max --format jsonl --out v", "reads that file")


def test_exported_onnx_tests_of_exact_ops_have_no_tolerance(tmp_path):
    indices = CASE | {"return_indices": True, "name": "exact"}
    case_file(tmp_path, indices, line("avg", [1, 2, 4], 3, name="rounded"))
    run("export --suite cases.jsonl --format onnx --out v")
    exact, rounded = (json.loads(p.read_text()) for p in sorted(Path().glob("v/onnx/*/data.json")))
    assert exact == {"atol": 0, "rtol": 0} and rounded["rtol"] > 0

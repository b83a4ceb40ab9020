"""The HTML report of real runs, in real Chromium."""

import subprocess
from dataclasses import replace

import pytest
from driving import COMMAND, HOSTILE, backend_file, case_file, line, poolcheck, program
from onnx_models import model, saved
from playwright.sync_api import expect, sync_playwright

from poolcheck import Case
from poolcheck.features.names import EDGE_CLASSES
from poolcheck.findings.report import Picture
from poolcheck.reports.pages import html_page

WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 375, "height": 667}
KERNEL = """
def pool(case, x):
    y = plain.forward(case, x)
    if case.op == "max" and any(case.pads):
        y = np.maximum(y, 0)
    if case.op == "avg" and BROKEN:
        y = y + 1
    if case.op == "adaptive_avg" and BROKEN:
        raise ValueError("no such pool")
    return y
"""
CASES = (
    line("max", [-1], 2, pads=[1, 0], name=HOSTILE),
    line("avg", [1, 2, 3], 2),
    {"op": "adaptive_avg", "input_shape": [1, 1, 3], "output_size": 2},
)
INTERRUPTING = """
import signal
def pool(case, x):
    while not os.path.exists("pid"):
        time.sleep(0.01)
    os.kill(int(open("pid").read()), signal.SIGINT)
    time.sleep(5)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has green.html, red.html, interrupted.html and idle.html."""
    folder = tmp_path_factory.mktemp("page")
    gate = "replay", case_file(folder, *CASES), "-b", "mine.py:pool", "--baseline=known.toml"
    backend_file(folder, f"BROKEN = False{KERNEL}")
    poolcheck(folder, *gate, "--update-baseline")
    assert poolcheck(folder, *gate, "--html=green.html").status == 0
    backend_file(folder, f"BROKEN = True{KERNEL}")
    assert poolcheck(folder, *gate, "--html=red.html").status == 1

    run = ["run", "-b", "mine.py:pool", "--suite=regressions", "--jobs=1"]
    backend_file(folder, "def pool(case, x):\n    raise NotImplementedError('only on a GPU')")
    assert poolcheck(folder, *run, "--html=idle.html").status == 2
    backend_file(folder, INTERRUPTING)
    command = [*COMMAND, *run, "--html=interrupted.html"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        (folder / "pid.new").write_text(str(process.pid))
        (folder / "pid.new").rename(folder / "pid")
    assert process.returncode == 2
    return folder


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def visit(browser, folder):
    """Whatever a test does, the page must load nothing else and raise nothing."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page, events = context.new_page(), []
    page.on("request", lambda request: events.append(request.url))
    page.on("pageerror", lambda error: events.append(str(error)))

    def visit(name, size=WIDE):
        page.set_viewport_size(size)
        page.goto((folder / f"{name}.html").as_uri())
        return page

    yield visit
    context.close()
    assert all(event.startswith(folder.as_uri()) and ".html" in event for event in events)


def ops_shown(page):
    return page.locator(".finding:visible .op").all_inner_texts()


@pytest.mark.parametrize(
    ("name", "tone", "heading", "said"),
    [
        ("red", "red", "Gate failed against the baseline known.toml", "2 new failing findings"),
        ("green", "green", "Gate passed against the baseline known.toml", "1 known"),
        ("interrupted", "void", "Interrupted", "incomplete"),
        ("idle", "void", "No verdict", "nothing was judged"),
    ],
)
def test_the_first_screen_has_the_verdict(visit, name, tone, heading, said):
    for size in WIDE, NARROW:
        page = visit(name, size)
        expect(page.locator("header")).to_have_class(tone)
        expect(page.locator("h1")).to_have_text(heading)
        expect(page.locator("header")).to_contain_text(said)
        if name == "red":
            expect(page.locator("[data-status=new]").first).to_be_in_viewport(ratio=1)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


def test_filters_match_exactly_and_survive_a_reload(visit):
    page = visit("red")
    assert ops_shown(page) == ["avg 1D", "adaptive_avg 1D", "max 1D"]
    page.select_option("[name=op]", "avg")
    page.click("nav >> text=Backends")
    page.reload()
    assert ops_shown(page) == ["avg 1D"]
    expect(page.locator("[name=op]")).to_have_value("avg")
    for name, value, due in ("status", "known", "max"), ("severity", "refusal", "adaptive_avg"):
        page.click("text=clear")
        page.select_option(f"[name={name}]", value)
        assert ops_shown(page) == [f"{due} 1D"]
    page.click(".matrix button[data-op=max]")
    assert ops_shown(page) == ["max 1D"]


def test_it_works_with_the_keyboard_alone(visit):
    page = visit("red")

    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return page.keyboard.press("Enter")
        return pytest.fail(f"Tab never reaches {selector}")

    tab_to("[data-sort=op]")
    assert ops_shown(page) == ["adaptive_avg 1D", "avg 1D", "max 1D"]
    page.keyboard.press("Enter")
    assert ops_shown(page) == ["max 1D", "avg 1D", "adaptive_avg 1D"]
    for selector in ".finding > summary", ".script > summary", ".copy":
        tab_to(selector)
    expect(page.locator(".copy").first).to_have_text("copied")
    assert "load_object(" in page.evaluate("navigator.clipboard.readText()")


def test_a_finding_s_link_opens_it_with_its_picture(visit):
    page = visit("red")
    card = page.locator("[data-status=known]")
    page.select_option("[name=status]", "new")
    page.goto(page.url.partition("#")[0] + card.locator(".permalink").get_attribute("href"))
    expect(card.locator("td.wrong").first).to_be_visible()
    page.reload()
    expect(card.locator("td.tap", has_text="-1")).to_have_count(1)
    expect(card.locator("td.right").first).to_have_text("-1")
    expect(card.locator("td.wrong").first).to_be_in_viewport()
    expect(card.locator(".legend")).to_contain_text("padding")


def test_a_hostile_name_stays_text_and_dark_mode_is_dark(visit):
    page = visit("red")
    expect(page.locator("td", has_text="</script>\"';")).to_have_count(1)
    expect(page.locator("b")).to_have_count(0)
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(255, 255, 255)"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) == "rgb(21, 25, 30)"


def test_a_known_fault_that_was_not_replayed_stays_on_the_page(visit, folder, made_up):
    report = made_up(untested=made_up({"known": True}).findings)
    (folder / "untested.html").write_text(html_page(report), encoding="utf-8")
    expect(visit("untested").locator(".finding .tag")).to_have_text("not replayed")


@pytest.fixture(scope="module")
def mixed(folder, made_up):
    """mixed.html: findings that span ops, on so many backends that the tables scroll."""
    int8 = {"dtype": "int8", "quantization": {"scale": 1, "zero_point": 0}}
    quantized = Case.from_dict(line("avg", [1, 2], 2, **int8))
    picture = {"picture": Picture([1, 1, 1], [2], [1, 1, 1], [1], [0]), "element": [0, 0, 0]}
    report = made_up(
        {"seen_in": ["max 1D", "lp 3D", "avg 2D"], "cause": "a headline that goes on" * 12},
        {"case": quantized, "seen_in": ["quantized avg 1D"], "cause": "ceil_mode rounds wrongly"},
        {"outcome": "unspecified", "severity": "", "symptom": "an open point", **picture},
        {"change": "was wrong in another way", "inside": ["id-4"]},
        {"known": True, "cause": "the old cause"},
    )
    (first,) = report.backends
    first.matrix = {at: {"fail": 1} for at in ("max 1D", "lp 3D", "avg 2D", "quantized avg 1D")}
    first.coverage = dict.fromkeys(EDGE_CLASSES, 1) | {"uneven pads": 0}
    first.dtypes = {"float32": 1, "bfloat16": 0}
    report.backends += [replace(first, spec=f"torch@threads={n}") for n in range(1, 12)]
    (folder / "mixed.html").write_text(html_page(report), encoding="utf-8")
    return "mixed"


def ids_shown(page):
    return page.locator(".finding:visible").evaluate_all("rows => rows.map(r => r.dataset.id)")


def test_a_row_names_every_op_and_quantised_pools_stay_apart(visit, mixed):
    page = visit(mixed)
    expect(page.locator("#finding-id-0 .ops")).to_have_text("max 1D also lp, avg")
    for op, due in ("avg", ["id-0"]), ("quantized avg", ["id-1"]), ("lp", ["id-0"]):
        page.select_option("[name=op]", op)
        assert ids_shown(page) == due
    page.select_option("[name=rank]", "2D")
    expect(page.locator("#notice")).to_have_text("No finding matches these filters.")
    page.click(".matrix button[data-op='quantized avg'][data-backend=torch]")
    assert ids_shown(page) == ["id-1"]


@pytest.mark.parametrize(
    ("typed", "due"),
    [
        ("wrongly  Quantised", ["id-1"]),
        ('"ceil mode" torch', ["id-1"]),
        ('"rounds ceil"', []),
        ("lp headline", ["id-0"]),
    ],
)
def test_search_takes_words_in_any_order_and_phrases(visit, mixed, typed, due):
    page = visit(mixed)
    page.fill("[name=text]", typed)
    assert ids_shown(page) == due


def test_an_unspecified_answer_is_not_drawn_as_wrong(visit, mixed):
    card = visit(mixed).locator("[data-status=unspecified]")
    card.locator("summary").first.click()
    expect(card.locator("td.differs")).to_have_text(["2", "1"])
    expect(card.locator(".wrong, .right")).to_have_count(0)
    expect(card.locator(".picture")).not_to_contain_text("wrong")


@pytest.mark.parametrize("size", [WIDE, NARROW])
def test_headlines_are_whole_and_tables_keep_their_labels(visit, mixed, size):
    page = visit(mixed, size)
    assert page.locator("#finding-id-0 .why").evaluate("e => e.scrollWidth <= e.clientWidth")
    page.click("text=How many judged cases")
    for table, label in (".matrix", "quantized avg"), (".features", "+inf"):
        box = page.locator(".scroll", has=page.locator(table))
        box.evaluate("e => { e.scrollIntoView({block: 'end'}); e.scrollTo(9999, 9999); }")
        assert box.evaluate("e => e.scrollLeft") > 0
        expect(box.get_by_role("rowheader", name=label, exact=True)).to_be_in_viewport(ratio=0.9)
        expect(box.get_by_text("torch@threads=11")).to_be_in_viewport(ratio=0.9)


def test_a_link_says_if_its_finding_is_missing_and_may_be_a_bare_id(visit, mixed):
    page = visit(mixed, NARROW)
    address = page.url
    expect(page.locator("#notice")).to_be_hidden()
    page.goto(f"{address}#finding-gone")
    expect(page.locator("#notice")).to_contain_text("no finding gone")
    expect(page.locator("#notice")).to_be_in_viewport()
    page.goto(f"{address}#backend=paddle")
    expect(page.locator("#notice")).to_contain_text("backend is paddle")
    page.goto(f"{address}#status=new&at=id-3")
    expect(page.locator("#finding-id-3 .words")).to_contain_text("the old cause")
    page.click("#finding-id-3 .known-fault")
    expect(page.locator("#finding-id-4").get_by_role("link", name="id-3")).to_be_in_viewport()


def test_the_page_lists_all_that_was_not_tested(visit, mixed):
    listed = visit(mixed).locator(".not-tested").first
    for text in "max 2D and 3D", "max_unpool", "quantized max", "bfloat16", "asymmetric pads":
        expect(listed).to_contain_text(text)


@pytest.fixture(scope="module")
def typed(folder, made_up):
    """typed.html: findings whose regions name types, or features that no real layer has."""
    report = made_up(
        {"region": [["max", "padding"]]},
        {
            "region": [["avg", "integers"]],
            "case": Case("avg", (1, 1, 2), kernel=(2,), dtype="int8"),
        },
        {"region": [["max", "NaN"], ["max", "dilation past 4294967295", "not integers"]]},
        {"region": [["max", "empty window"]], "outcome": "unspecified", "severity": ""},
    )
    report.backends[0].dtypes = {"float32": 1, "float16": 1, "int8": 1, "int64": 0}
    (folder / "typed.html").write_text(html_page(report), encoding="utf-8")
    return "typed"


def test_findings_are_filtered_by_type_and_by_what_ordinary_layers_meet(visit, typed):
    page = visit(typed)
    for name, due in ("float16", ["id-0", "id-2", "id-3"]), ("int8", ["id-0", "id-1", "id-3"]):
        page.select_option("[name=type]", name)
        assert ids_shown(page) == due
    page.click("text=clear")
    page.fill("[name=text]", "float32")
    assert ids_shown(page) == ["id-0", "id-2", "id-3"]
    page.click("text=clear")
    page.check("[name=ordinary]")
    page.reload()
    assert ids_shown(page) == ["id-0", "id-1"]
    page.uncheck("[name=ordinary]")
    assert len(ids_shown(page)) == 4


def test_the_counter_counts_as_the_banner_does_and_the_key_is_at_hand(visit, typed):
    page = visit(typed)
    expect(page.locator("header")).to_contain_text("3 failing findings")
    expect(page.locator("#shown")).to_have_text("3 new, 1 unspecified")
    page.check("[name=ordinary]")
    expect(page.locator("#shown")).to_have_text("2 of 3 new, 0 of 1 unspecified")
    expect(page.locator("#key dt", has_text="unspecified")).to_be_in_viewport()
    page.set_viewport_size(NARROW)
    page.click("nav >> text=Key")
    expect(page.locator("#key dt", has_text="unspecified")).to_be_in_viewport()


@pytest.mark.parametrize("size", [WIDE, NARROW])
def test_a_size_with_a_changed_node_has_no_plain_pass(visit, ported, size):
    page = visit(ported, size)
    expect(page.locator("#answer")).to_contain_text("net.onnx against source.onnx")
    expect(page.locator("#answer dd").last).to_contain_text("unsafe length=9")
    expect(page.locator("#answer dd").last).to_be_in_viewport()
    columns = page.locator(".grid thead th").all_inner_texts()
    cells = {n: page.locator(f".grid tbody tr > :nth-child({columns.index(n) + 1})") for n in "89"}
    assert cells["8"].all_inner_texts() == ["safe", "pass", "pass", "pass"]
    assert cells["9"].all_inner_texts() == ["unsafe", "same", "changed", "changed"]
    expect(page.locator(".pass")).to_have_count(0)
    expect(page.locator(".finding .why")).to_contain_text("MaxPool_1 at length=9")
    assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


@pytest.fixture(scope="module")
def ported(folder):
    """ported.html: an export whose second pool has lost its ceil mode."""
    text = """(float[1,1,length] x) => (float[] y) {
        a = MaxPool<kernel_shape=[3], pads=[1,1]>(x)
        y = MaxPool<kernel_shape=[2], strides=[2], ceil_mode=CEIL>(a)
    }"""
    saved(folder, text.replace("CEIL", "1"), name="source.onnx")
    saved(folder, text.replace("CEIL", "0"))
    options = "--against=source.onnx", "--dim=length=8..9", "--html=ported.html"
    assert model(folder, "net.onnx", *options).status == 1
    return "ported"

"""The certificate and the matrix in a real browser, and the summary, the badge and the terminal."""

import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from helpers.reports import (
    FEW,
    FUSED_SGD,
    HOSTILE,
    RELEASE,
    RENORM,
    RENORM_16,
    SCRIPT,
    command,
    failed,
    large_run,
    run_of,
    waived,
    write,
)
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from conformance.certificate.claim import LACKING
from conformance.model import (
    MODES,
    OPTIONAL_DTYPE_NAMES,
    Case,
    Encounter,
    ExpectedFailure,
    Fallback,
    Observation,
    Result,
    Status,
)

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
SCRIPT_TAG = "<script>window.hacked=1</script>"


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        pytest.skip(f"no browser is installed; looked for {', '.join(BROWSERS)}")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a file, which must ask for no other and cause no error."""
    trouble = []

    def open_page(path, **options):
        page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True, **options)
        page.on("pageerror", trouble.append)
        page.on("console", trouble.append)
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not trouble


def deviation(curve=((1e-7, 0.5), (1.0, 1e-7), (1e-300, 1.0))):
    value = ["add-1e-7"]
    seen = Observation(convention="renorm_epsilon", declared=value, measured=value, curve=curve)
    return Result.of(RENORM, Status.DEVIATION, error=1.5, bound=2.0, conventions=[seen])


def met_by(case, *defects, **more):
    """A failure that these defects of stock PyTorch account for."""
    excuse = ExpectedFailure(
        waiver=True, expects=Status.FAIL, reason="x", source="x", by_defects=True
    )
    return failed(case, excuse=excuse, defects=list(defects), **more)


@pytest.fixture(scope="module")
def conforming(tmp_path_factory):
    return write(tmp_path_factory.mktemp("conforming"), deviation(), waived())


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    sums = [failed(c, repro=SCRIPT) for c in RELEASE.cases if c.op == "sum"]
    crash = Result.of(RENORM_16, Status.CRASH, "Segmentation fault")
    return write(tmp_path_factory.mktemp("failing"), *sums, crash, waived()), len(sums)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    excuse = ExpectedFailure(waiver=False, expects=Status.FAIL, reason=HOSTILE, source=HOSTILE)
    fallback = Fallback(to="cpu", detail=HOSTILE, reason=HOSTILE)
    results = (
        failed(message=HOSTILE, excuse=excuse, note=HOSTILE, fallbacks=[fallback]),
        Result.of(RENORM_16, Status.UNSUPPORTED, HOSTILE),
        met_by(
            replace(RENORM, dtype="float64"),
            Encounter(defect=HOSTILE, reason=HOSTILE),
            Encounter(defect=HOSTILE, reason=HOSTILE, on="reference"),
            calls=1,
            dropped={HOSTILE: 2},
        ),
        waived(reason=HOSTILE, issue="javascript:window.hacked=1"),
        failed(replace(RENORM, check=HOSTILE, op=HOSTILE), repro="javascript:window.hacked=1"),
        Result.of(
            replace(RENORM, check=HOSTILE, op=HOSTILE, dtype=HOSTILE), Status.PASS, error=1, bound=2
        ),
    )
    environment = {"chip": HOSTILE, "torch": HOSTILE, "details": {HOSTILE: HOSTILE}}
    environment |= {"builds": {HOSTILE: HOSTILE}, "capabilities": {HOSTILE: False}}
    run = run_of(environment=environment, level=HOSTILE).model_copy(update={"profile": HOSTILE})
    return write(tmp_path_factory.mktemp("hostile"), *results, run=run, cases=FEW)


def test_the_first_screen_tells_the_story(visit, conforming):
    page = visit(conforming / "certificate.html")
    for words in (
        "Conformant with exceptions",
        "The CPU (Acme X1) with PyTorch 2.13.0",
        "Every case of the core level",
        "adds 1e-7 to the norm",
        "Fused SGD moves only",
    ):
        box = page.get_by_text(words).first.bounding_box()
        assert box["y"] + box["height"] < 800, words
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_narrow_claim_shows_wherever_the_verdict_does(visit, tmp_path):
    def result(case):
        if (case.dtype, case.mode) != ("float32", "eager"):
            return Result.of(case, Status.UNSUPPORTED, "Not on this chip.")
        if case == RENORM:
            return Result.of(case, Status.PASS, calls=2, dropped={LACKING: 9}, reference="cpu")
        return Result.of(case, Status.PASS, calls=1, reference="formula")

    results = [*map(result, RELEASE.cases)]
    claimed = sum(r.status is Status.PASS for r in results)
    share = f"{100 * claimed // len(results)}%"
    facts = {"capabilities": {"backward": False, "streams": False, "events": True}}
    facts |= {"torch_commit": "c0ffee", "builds": {"torch_acme": "1.2 sha256:feed"}}
    write(tmp_path, *results, run=run_of("cuda", environment=facts))
    said = (
        f"{share} of the cases ({claimed} of {len(results):,})",
        "Dtypes not claimed: float16, bfloat16, float64",
        "Modes not claimed: compiled, dynamic.",
        "Capabilities not claimed: backward, streams.",
        f"PyTorch documents in {claimed - 1} cases; PyTorch's own result on the CPU in 1 case.",
        f"{claimed + 1} judged, 9 dropped",
    )
    page = visit(tmp_path / "certificate.html")
    for words in (*said, f"{share} of the core level was tested", "c0ffee", "1.2 sha256:feed"):
        assert page.get_by_text(words).first.bounding_box()["y"] < 800, words
        assert words in (tmp_path / "summary.md").read_text()
    assert "Every case" not in page.inner_text("header")
    assert "most calls were dropped in 1 case, chiefly for" in page.inner_text("#notes")
    terminal = command("merge", tmp_path, "-o", tmp_path / "merged").output
    assert all(words in terminal for words in said)
    label, _, limits = (
        t.text for t in ElementTree.parse(tmp_path / "badge.svg").iterfind(".//{*}text")
    )
    assert label == "PyTorch core"
    assert limits.startswith(f"{share} of cases, 1 of ")
    assert limits.endswith(" dtypes, eager only, no backward")


def test_a_whole_pass_on_the_cpu_says_so_on_its_badge(conforming):
    texts = ElementTree.parse(conforming / "badge.svg").iterfind(".//{*}text")
    assert [text.text for text in texts] == [
        "PyTorch core on the CPU",
        "conformant with exceptions",
    ]


def test_each_defect_is_one_exception_and_an_inherited_one_has_its_reproducer(visit, tmp_path):
    known = Encounter(defect="fused-sgd", reason="Only some elements move.")
    inherited = Encounter(defect="inherited", reason="The CPU gives it too.")
    spoilt = Encounter(defect="cpu-renorm", reason="The CPU overflows.", on="reference")
    unwaived = Encounter(defect="beside-another-failure", reason="It excuses nothing here.")
    results = (
        met_by(FUSED_SGD, known, known),
        met_by(RENORM, known, inherited, repro=SCRIPT),
        Result.of(RENORM_16, Status.PASS, defects=[spoilt]),
        failed(replace(RENORM, dtype="float64"), defects=[unwaived]),
    )
    page = visit(write(tmp_path, *results, cases=FEW) / "certificate.html")
    assert page.locator("#exceptions .tag").all_inner_texts() == [
        "Inherited defect",
        "Known PyTorch defect",
    ]
    assert page.locator("#exceptions .number").all_inner_texts() == ["1 case", "2 cases"]
    assert page.locator("#waivers code").all_inner_texts() == ["fused-sgd"]
    assert "reference is wrong there (cpu-renorm): The CPU overflows." in page.inner_text("#notes")
    assert page.locator("#listed .tag").all_inner_texts() == ["fail", "inherited", "waived"]
    assert page.locator("#listed details:has(.inherited) a").get_attribute("href") == SCRIPT
    assert f"| inherited | output 0 is wrong | {SCRIPT} |" in (tmp_path / "summary.md").read_text()


def test_the_cases_of_one_defect_are_one_exception(visit, tmp_path):
    second = waived(replace(FUSED_SGD, dtype="bfloat16"))
    page = visit(write(tmp_path, waived(), second, cases=FEW) / "certificate.html")
    assert page.locator("#exceptions .number").all_inner_texts() == ["2 cases"]
    assert page.inner_text("#waivers code") == "fused-sgd-skips-vectors"


def test_the_plots_show_what_was_measured(visit, conforming):
    page = visit(conforming / "certificate.html")
    assert page.locator(".point title").all_text_contents() == [
        "float32: 50% short at 1e-07",
        "float32: 1e-05% short at 1",
    ]
    assert page.get_by_text("75.0%: 1.5 ULP, against a bound of 2").is_visible()
    limit = page.locator(".limit").first.bounding_box()["x"]
    assert max(bar.bounding_box()["x"] for bar in page.locator(".bar.passed").all()) < limit
    assert page.locator(".bar.waived").bounding_box()["x"] > limit


def test_failures_can_be_paged_searched_and_filtered(visit, failing):
    report, sums = failing
    page = visit(report / "certificate.html")
    rows = page.locator("#listed details")
    assert rows.count() == 50
    page.click("#more")
    assert rows.count() == min(100, sums + 2)
    page.fill("[name=search]", "FAULT segmentation")
    assert rows.locator("code").all_inner_texts() == [RENORM_16.id]
    assert not rows.locator("a").is_visible()
    page.fill("[name=search]", "")
    page.select_option("[name=op]", "sum")
    assert f"of {sums} that match" in page.inner_text("#count")
    assert rows.locator("a").first.get_attribute("href") == SCRIPT
    page.click("#grid tr:has(th:text-is('renorm')) td.failed")
    assert rows.locator("code").all_inner_texts() == [RENORM_16.id]


def test_failures_come_first_and_empty_sections_are_left_out(visit, failing, conforming):
    def sections(report):
        found = visit(report / "certificate.html").locator("section").all()
        return [section.get_attribute("id") for section in found]

    assert sections(failing[0])[:2] == ["causes", "failures"]
    assert sections(conforming)[0] == "exceptions"
    assert not {"causes", "sweeps"} & {*sections(conforming)}


def test_failures_show_without_scripts_and_in_print(visit, failing):
    page = visit(failing[0] / "certificate.html", java_script_enabled=False)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 695, "height": 1000})  # A4 within its margins
    assert page.locator("#listed").get_by_text("Segmentation fault").first.is_visible()
    assert not page.locator("#filters").is_visible()
    grid = page.locator("#grid").bounding_box()
    assert grid["x"] + grid["width"] <= 695
    assert page.pdf(format="A4").startswith(b"%PDF")


def test_a_page_of_many_failures_stays_small(visit, tmp_path):
    cases = [replace(c, configuration=f"c{n}") for c in RELEASE.cases for n in range(2)]
    write(tmp_path, *(failed(c, "wrong " * 500) for c in cases), run=run_of(cases=cases))
    assert (tmp_path / "certificate.html").stat().st_size < 6 * 2**20
    assert (tmp_path / "summary.md").stat().st_size < 20_000
    page = visit(tmp_path / "certificate.html")
    assert page.locator("*").count() < 3000
    page.fill("[name=search]", cases[-1].id)
    assert page.locator("#listed code").all_inner_texts() == [cases[-1].id]


def test_the_optional_dtypes_have_a_table_of_their_own(visit, tmp_path):
    added = [Case("casts.rounding", "to", d, m) for d in OPTIONAL_DTYPE_NAMES for m in MODES[:2]]
    run = run_of(cases=[*RELEASE.cases, *added], level="full")
    write(tmp_path, failed(added[-3]), run=run)
    page = visit(tmp_path / "certificate.html")
    page.click("#grid-optional td.failed")
    assert page.locator("#listed code").all_inner_texts() == [added[-3].id]
    assert page.evaluate("document.documentElement.scrollWidth") == 1280


def test_a_page_of_many_operators_folds_away_those_with_nothing_to_show(visit, tmp_path):
    wrong = Case("opinfo.samples", "op7", "complex64", "eager")
    write(tmp_path, failed(wrong), failed(), run=large_run(100))
    page = visit(tmp_path / "certificate.html")
    assert page.locator("#grid tbody th").all_inner_texts() == ["op7", "renorm"]
    assert not page.get_by_text("The kit has no sparse tensors.").is_visible()
    page.click("#coverage summary")
    assert page.get_by_text("The kit has no sparse tensors.").is_visible()
    page.click("#grid tr:has(th:text-is('op7')) td.failed")
    assert page.locator("#listed code").all_inner_texts() == [wrong.id]
    page.click("#others summary")
    assert page.locator("#others th:text-is('op99')").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 1280


def test_the_matrix_has_a_column_for_each_report(visit, conforming, failing, hostile, tmp_path):
    out = tmp_path / "site" / "matrix.html"
    assert command("matrix", conforming, failing[0], hostile, "-o", out).exit_code == 0
    page = visit(out)

    def row(title):
        return page.locator(f"tr:has(th:text-is('{title}'))")

    verdicts = row("Verdict").locator(".tag").all_inner_texts()
    assert verdicts == ["Conformant with exceptions", "Not conformant", "Does not verify"]
    assert [cell.split() for cell in row("sum").locator("td").all_inner_texts()] == [
        [glyph] * 3 for glyph in "✓✕?"
    ]
    assert row("renorm_epsilon").locator("td").first.inner_text().strip() == "add-1e-7"
    assert SCRIPT_TAG in row("Device").inner_text()
    assert page.locator("script, img").count() == 0


def test_hostile_text_stays_text_in_the_browser(visit, hostile):
    # Without the page's policy, so that the escaping has to hold on its own.
    page = visit(hostile / "certificate.html", bypass_csp=True)
    page.fill("[name=search]", "hacked")
    assert SCRIPT_TAG in page.inner_text("h1")
    assert SCRIPT_TAG in page.locator("#listed .headline", has_text="hacked").inner_text()
    assert page.evaluate("window.hacked") is None
    assert page.locator("img, a[href]:not([href^='#'])").count() == 0
    assert page.locator("script").count() == 2


def test_hostile_text_stays_text_in_the_summary(hostile, conforming):
    def parts(report):
        text = (report / "summary.md").read_text(encoding="utf-8")
        blocks = MarkdownIt().enable("table").parse(text)
        return blocks, [part for block in blocks for part in block.children or ()]

    blocks, inlines = parts(hostile)
    assert {part.type for part in inlines} == {"text", "code_inline"}
    assert [p.content for p in inlines if p.type == "code_inline"] == ["certificate.html"]
    assert sum(block.type == "heading_open" for block in blocks) == 4
    assert any(SCRIPT_TAG in p.content and "| [link](https://" in p.content for p in inlines)
    assert parts(conforming)[1][0].content == "PyTorch conformance: conformant with exceptions"


def test_hostile_text_stays_text_in_the_badge(hostile):
    badge = ElementTree.parse(hostile / "badge.svg")
    tags = {element.tag.partition("}")[2] for element in badge.iter()}
    assert tags == {"svg", "title", "rect", "path", "g", "text"}
    assert "not conformant" in badge.getroot().itertext()


def test_hostile_text_stays_text_in_the_terminal(hostile, conforming, tmp_path):
    for arguments in (
        ["verify", hostile],
        ["diff", conforming, hostile],
        ["merge", hostile, "-o", tmp_path],
    ):
        lines = command(*arguments).output.split("\n")
        assert any(SCRIPT_TAG in line for line in lines)
        assert all(line.isprintable() for line in lines)
        assert "Verdict: conformant" not in lines

"""The report as a page, in Chromium, used with the keyboard and the mouse."""

import pytest
from support.browser import Browser
from support.harness import BUILD, gputape, report, run
from support.host_profile import profiled_run
from support.samples import AWKWARD_NAMES, awkward_tape, model_tape
from support.simulation import Program
from support.tapes import Tape

TEN_MEGABYTES = 10**7
SECTIONS = "[...document.querySelectorAll('section[id]')].map((section) => section.id)"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    opened = Browser(tmp_path_factory.mktemp("profile"))
    yield opened
    opened.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a tape's page, which must load nothing else and have no error."""
    page = tmp_path / "report.html"

    def open_page(tape, *flags):
        gputape("report", tape, "--html", page, *flags)
        browser.open(page.as_uri())
        return page

    yield open_page
    assert browser.problems() == []
    requests = browser.seen("Network.requestWillBeSent")
    assert [request["request"]["url"] for request in requests] == [page.as_uri()]


def words(browser, selector):
    return browser.evaluate(f"document.querySelector('{selector}').innerText")


def focus(browser, selector):
    browser.evaluate(f"document.querySelector('{selector}').focus()")


def kernel_rows(browser):
    rows = "document.querySelectorAll('#kernels > div > .scroller > table > tbody > tr')"
    return browser.evaluate(f"[...{rows}].map((row) => row.querySelector('.code')?.title)")


def test_summary_and_advice_come_first_and_only_what_has_data_follows(browser, show, tape):
    show(model_tape(tape))
    sections = browser.evaluate(SECTIONS)
    assert sections[:6] == ["summary", "time", "advice", "timeline", "flame", "kernels"]
    assert {"idle", "lines", "copies", "memory", "frames", "critical"} <= set(sections)
    assert "roofline" not in sections
    assert report(tape)["health"]["summary"] in words(browser, "#summary")
    assert report(tape)["limit"]["sentence"] in words(browser, "#summary")
    assert "Test GPU" in words(browser, "#summary")
    assert "model.py" in words(browser, "#lines")
    assert "up to 1 kB" in browser.evaluate("document.querySelector('#memory svg').ariaLabel")


def test_the_hosts_flame_graph_has_threads_frames_and_states(browser, show, tape):
    show(profiled_run(tape))
    boxes = "[...document.querySelectorAll('#threads .flame button')].map((box) => box.innerText)"
    names = browser.evaluate(boxes)
    assert {"main", "worker", "train (train.py:13)", "(waiting for the GIL)"} <= set(names)
    assert not any("Event.wait" in name for name in names)
    assert "train.py:12" in words(browser, "#host")


def test_kernels_are_sorted_searched_and_opened(browser, show, tape):
    show(model_tape(tape))
    assert kernel_rows(browser)[:3] == ["gemm", "relu", "attention"]
    histogram = browser.evaluate("document.querySelector('#kernels svg').ariaLabel")
    assert histogram == "From 1 us to 1 us"
    focus(browser, "#kernels th.code button")
    browser.press("Enter")
    assert kernel_rows(browser) == ["attention", "broken", "early", "gemm", "orphan", "relu"]
    focus(browser, "#kernels input")
    browser.press(*"GEM")
    assert kernel_rows(browser) == ["gemm"]
    focus(browser, "#kernels .opener button")
    browser.press("Enter")
    assert "grid 8x2, block 128" in words(browser, "#kernels .more")


def test_the_timeline_is_zoomed_and_its_slices_selected(browser, show, tape):
    show(model_tape(tape))
    assert words(browser, "#range").startswith("8.99 us")
    focus(browser, "#timeline .tracks canvas")
    browser.press("ArrowRight")
    details = words(browser, "#timeline .details")
    for fact in ("gemm", "1 us from 0.000001100 s", "90 ns before, by cuLaunchKernel", "8, 2, 1"):
        assert fact in details
    assert "forward (model.py:9)\ntrain (train.py:3)" in details
    browser.press("f")
    assert words(browser, "#range").startswith("1.5 us")
    browser.press("w", "ArrowRight")
    assert words(browser, "#range").startswith("750 ns")
    assert "0.000003100 s" in words(browser, "#timeline .details")

    browser.press("Home", "Escape")
    box = browser.evaluate("document.activeElement.getBoundingClientRect().toJSON()")
    labels, first_queue = 210, 20 + 22 + 10
    browser.click(box["x"] + labels + (box["width"] - labels) * 3500 / 9000, box["y"] + first_queue)
    assert "1 us from 0.000003100 s" in words(browser, "#timeline .details")


def test_the_flame_graph_follows_scopes_or_stacks(browser, show, tape):
    show(model_tape(tape))
    focus(browser, "#flame .flame button")
    browser.press("ArrowDown")
    assert words(browser, "#flame .details") == "2.7 us, 78.0%, 5 operations: step"
    browser.press("Enter")
    assert browser.evaluate("document.activeElement.style.width") == "100%"
    assert "decode" not in words(browser, "#flame .flame")
    browser.press("Escape")
    assert "decode" in words(browser, "#flame .flame")
    focus(browser, "#flame .tools button:nth-child(2)")
    browser.press("Enter")
    assert "forward (model.py:9)" in words(browser, "#flame .flame")


def test_the_flame_graph_opens_by_stack_if_scopes_hold_little(browser, show, tape):
    program = Program()
    with program.scope("set-up"):
        program.kernel("fill", 1000, line=1)
    program.kernel("gemm", 100_000, line=2)
    show(program.write(tape))
    assert words(browser, "#flame .tools button") == "By stack"


def test_it_follows_the_system_into_the_dark_and_can_leave(browser, show, tape):
    def background():
        return browser.evaluate("getComputedStyle(document.body).backgroundColor")

    show(model_tape(tape))
    light = background()
    dark = [{"name": "prefers-color-scheme", "value": "dark"}]
    browser.call("Emulation.setEmulatedMedia", features=dark)
    show(tape)
    assert background() != light
    focus(browser, "#theme")
    browser.press("Enter")
    assert background() == light
    browser.call("Emulation.setEmulatedMedia", features=[])


def test_names_stay_text(browser, show, tape):
    page = show(awkward_tape(tape))
    assert set(kernel_rows(browser)) >= set(AWKWARD_NAMES)
    assert page.read_bytes().decode().count("</script>") == 2
    maker = Tape()
    markup = "<img src=x onerror=alert(1)><!--<script>"
    thread = maker.thread(maker.process(command=markup, host=markup), name=markup)
    with thread.scope(markup, 1, 9):
        launch = thread.launch(2, 3, stack=maker.stack((markup, markup, 1, markup)))
    thread.operation(launch, maker.work(markup), maker.queue(maker.device(thread.process)), 4, 8)
    show(maker.write(tape))
    assert markup in words(browser, "#lines")
    assert browser.evaluate("document.images.length") == 0


def test_scopes_with_flops_and_bytes_make_a_roofline(browser, show, tape):
    maker = Tape()
    thread = maker.thread(maker.process())
    queue = maker.queue(maker.device(thread.process))
    for start, name, flops, moved in ((10, "matmul", 4e8, 1e6), (3000, "add", 1e6, 2e6)):
        with thread.scope(name, start, start + 20):
            thread.emit("attribute", target=0, key="flops", number=flops)
            thread.emit("attribute", target=0, key="bytes", number=moved)
            launch = thread.launch(start, start + 10)
        thread.operation(launch, maker.work("kernel"), queue, start + 50, start + 1050)
    show(maker.write(tape))
    dots = "[...document.querySelectorAll('#roofline circle')].map((dot) => dot.ariaLabel)"
    assert sorted(browser.evaluate(dots)) == [
        "add: 1 TFLOP/s at 0.5 FLOP a byte, 1 us",
        "matmul: 400 TFLOP/s at 400 FLOP a byte, 1 us",
    ]


def test_a_tape_with_no_work_says_so(browser, show, tape):
    show(Tape().write(tape))
    assert browser.evaluate(SECTIONS) == ["summary", "advice"]
    assert "No GPU work" in words(browser, "#summary")


def test_a_long_tape_is_summarised_and_says_so(browser, show, tape):
    run(BUILD / "bench" / "training_tape", tape, 300_000)
    assert show(tape).stat().st_size < TEN_MEGABYTES
    assert "This long tape is summarised" in words(browser, "#timeline")
    assert "300,000 operations" in words(browser, "#summary")
    assert "If mended: from about" in words(browser, "#advice")
    show(tape, "--from", "5s", "--to", "6s")
    assert "summarised" not in words(browser, "#timeline")


def test_many_long_names_and_queues_still_fit(browser, show, tape):
    maker = Tape()
    thread = maker.thread(maker.process())
    device = maker.device(thread.process)
    for number in range(2500):
        name, start = f"{number}{'<&>' * 600}", 1 + 100 * number
        with thread.scope(name, start, start + 20):
            launch = thread.launch(start, start + 10, stack=maker.stack((name, name, 1, name)))
        thread.operation(launch, maker.work(name), maker.queue(device, number), start, start + 50)
    assert show(maker.write(tape)).stat().st_size < TEN_MEGABYTES
    assert "more rows are left out" in words(browser, "#kernels")
    assert "more tracks are left out" in words(browser, "#timeline")
    assert "Some names are left out" in words(browser, "#summary")
    assert "2,500 operations" in words(browser, "#summary")
    assert words(browser, "#lines h2") == "GPU time by line"


def test_the_exit_status_is_the_reports(tape, tmp_path):
    page = tmp_path / "report.html"
    gputape("report", model_tape(tape), "--html", page, "--strict", status=1)
    assert page.exists()
    assert "--json" in gputape("report", tape, "--html", page, "--json", status=2).stderr
    assert "one of the inputs" in gputape("report", tape, "--html", tape, status=2).stderr

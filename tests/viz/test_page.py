"""The page of a training step, used in Chromium as a person would. No test may cause a complaint or a request."""

import json
import os
import re
import subprocess
import sys

import browser
import pytest

HOSTILE = '</script><!--<script><img src=x onerror="console.error(1)">'
# The slash makes a folder of the first part.
PROGRAM_NAME = f"{HOSTILE}.py"
CONVOLUTION = f"y = second(first(images).relu()).relu()  # {HOSTILE}"
PROGRAM = f"""
from gradine import Context, Tensor, TinyJit, nn

first, second, head = nn.Conv2d(3, 16, 3), nn.Conv2d(16, 32, 3, stride=2), nn.Linear(32, 10)
optimizer = nn.optim.SGD(nn.state.get_parameters([first, second, head]), lr=0.1)

@TinyJit
def step(images, labels):
    optimizer.zero_grad()
    {CONVOLUTION}
    loss = head(y.mean((2, 3))).cross_entropy(labels).backward()
    optimizer.step()
    return loss

images, labels = Tensor.ones(32, 3, 48, 48).contiguous().realize(), Tensor([1, 2] * 16)
with Context(TRAINING=1):
    for _ in range(10):
        step(images, labels).item()
"""
RECORDING = re.compile(r'(?<=<script type="application/json" id="recording">).*?(?=</script>)', re.DOTALL)
DAGRE = re.compile(r'(?<=<script id="dagre" type="text/plain">).*?(?=</script>)', re.DOTALL)
GRAPH_SHOWN = ".graph :is(svg, .code)"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viz")
    (folder / PROGRAM_NAME).parent.mkdir()
    (folder / PROGRAM_NAME).write_text(PROGRAM)
    subprocess.run([sys.executable, PROGRAM_NAME], cwd=folder, env=os.environ | {"VIZ": "1"}, check=True)
    return folder / "gradine-viz.html"


@pytest.fixture
def recording(page):
    return json.loads(RECORDING.search(page.read_text())[0])


@pytest.fixture(scope="module")
def chromium():
    with browser.started() as started:
        yield started


@pytest.fixture
def tab(chromium):
    chromium.complaints.clear()
    chromium.requests.clear()
    yield chromium
    chromium.settle()
    assert chromium.complaints == []
    assert [url for url in chromium.requests if not re.match(r"blob:|data:|file:.*/gradine-viz\.html$", url)] == []


@pytest.fixture
def altered(page, tmp_path):
    """Makes a copy of the page with other text in one of its scripts."""

    def alter(script, text):
        (tmp_path / page.name).write_text(script.sub(lambda _: text, page.read_text(), count=1))
        return tmp_path / page.name

    return alter


def as_json(recording):
    return json.dumps(recording).replace("<", r"\u003c")


def with_detail(recording, **changes):
    index = recording["kernels"][0]["detail"]
    recording["details"][index] = json.dumps(json.loads(recording["details"][index]) | changes)
    return as_json(recording)


def test_from_the_slowest_kernel_through_its_rewrites_to_its_code(tab, page, recording):
    slowest = max(recording["kernels"], key=lambda kernel: kernel["total"])
    detail = json.loads(recording["details"][slowest["detail"]])
    tab.open(page)
    assert len(tab.texts("tbody tr")) == len(recording["kernels"])
    tab.click("tbody tr td.calls")
    assert tab.texts("h1 code") == [slowest["name"]]
    assert tab.texts("#schedule") == [slowest["schedule"].replace(" | ", "\n")]
    assert tab.texts(".origins .chip") and tab.texts(".origins pre")

    tab.click("#tab-graphs")
    for stage in range(len(detail["stages"])):
        tab.click(f"#stage-{stage}")
        tab.wait_for(GRAPH_SHOWN)
        assert stage > 0 or tab.texts(".graph svg .node")

    tab.click("#tab-rewrites")
    names = [rewrite["name"] for rewrite in detail["rewrites"]][:6]
    assert len(names) > 1
    for step, name in enumerate(names):
        if step % 2:
            tab.click("#next")
        elif step > 0:
            tab.press("ArrowRight")
        tab.wait_until(f"document.querySelectorAll('{GRAPH_SHOWN}').length == 2")
        assert tab.texts("#rewrite code") == [name]
        assert tab.texts(".node.changed, .graph mark")
    tab.press("ArrowLeft")
    tab.wait_until(f"location.hash.includes('step={len(names) - 2}')")
    tab.open(page, tab.evaluate("location.hash"))
    assert tab.texts("#rewrite small")[0].endswith(f" {len(names) - 1} of {len(detail['rewrites'])}")

    for kind in ("source", "disassembly"):
        tab.click(f"#tab-{kind}")
        assert detail[kind] and tab.texts(".code .text") == [detail[kind]]


def test_the_table_sorts_filters_and_keeps_its_place(tab, page, recording):
    tab.open(page)
    calls = sorted(kernel["calls"] for kernel in recording["kernels"])
    for expected in (calls[::-1], calls):
        tab.click("#sort-calls")
        assert [int(text) for text in tab.texts("td.calls")] == expected

    tab.click("#filter")
    tab.send("Input.insertText", text="CONV2D")
    shown = tab.texts("td.ops")
    assert 0 < len(shown) < len(calls) and all("conv2d" in ops.lower() for ops in shown)
    tab.wait_until("location.hash.includes('CONV2D')")
    tab.evaluate("document.querySelector('td.name a').focus()")
    tab.press("Enter")
    tab.wait_for("h1")
    tab.evaluate("history.back()")
    tab.wait_for("table")
    assert tab.texts("td.ops") == shown


def test_the_roofline_is_that_of_the_nearer_limit(tab, recording, altered):
    recording["devices"][0] |= {"gflops": 100, "gbps": 10}
    kernel = recording["kernels"][0] | {"device": 0, "total": 1000}
    recording["kernels"] = [kernel | {"flops": 8e7, "bytes": 1e6}, kernel | {"flops": 1e7, "bytes": 5e6}]
    tab.open(altered(RECORDING, as_json(recording)))
    assert (tab.texts("td.gflops"), tab.texts("td.gbps")) == (["80.0", "10.0"], ["1.00", "5.00"])
    assert tab.texts("td.roofline") == ["80%", "50%"]
    assert tab.each("td.roofline span", "element.className") == ["arithmetic", "memory"]


def test_the_timeline_zooms_pans_and_opens_a_kernel(tab, page, recording):
    def shown():
        tab.wait_until("location.hash.includes('from=')")
        return [float(time) for time in re.findall(r"=([\d.]+)", tab.evaluate("location.hash"))]

    def after(deed):
        before = tab.evaluate("location.hash")
        deed()
        tab.wait_until(f"location.hash != '{before}'")
        return shown()

    tab.open(page)
    tab.click("#view-timeline")
    assert shown() == pytest.approx([0, recording["duration"]], abs=0.01)
    box = tab.box("canvas")
    x, y = box["x"] + box["width"] / 2, box["y"] + 10
    start, end = after(lambda: tab.mouse("Wheel", x, y, deltaX=0, deltaY=-400))
    assert 0 < start < end < recording["duration"]
    panned = after(lambda: tab.drag((x, y), (x - 100, y)))
    assert panned[0] > start and panned[1] - panned[0] == pytest.approx(end - start, abs=0.1)

    events = next(track["events"] for track in recording["tracks"] if track["kind"] == "kernels")
    start, duration, kernel = max(zip(events[::3], events[1::3], events[2::3]), key=lambda event: event[1])
    name = recording["kernels"][kernel]["name"]
    tab.open(page, f"#view=timeline&from={start}&to={start + duration}")
    found = {}
    for y in range(int(box["top"]), int(box["bottom"]), 20):
        tab.mouse("Moved", x, y)
        found |= dict.fromkeys(tab.texts("#tooltip:not([hidden]) code"), y)
    assert any(re.fullmatch(r"[\d.]+ [kM]B", title) for title in found)
    tab.drag((x, found[name]), (x, found[name]))
    assert tab.texts("h1 code") == [name]


def test_the_users_names_and_lines_stay_text(tab, page, recording):
    origins = {index for index, origin in enumerate(recording["origins"]) if origin["text"] == CONVOLUTION}
    kernel = next(index for index, kernel in enumerate(recording["kernels"]) if origins & set(kernel["origins"]))
    tab.open(page)
    assert PROGRAM_NAME in tab.texts("#command")[0]
    assert any(PROGRAM_NAME in title for title in tab.each("td.line span", "element.title"))
    assert tab.texts("img") == []
    tab.open(page, f"#view=kernel&kernel={kernel}")
    assert CONVOLUTION in tab.texts(".origins pre")
    assert any(PROGRAM_NAME in where for where in tab.texts(".where"))
    assert tab.texts("img") == []


def test_text_in_graphs_and_code_stays_text(tab, recording, altered):
    stages = [{"name": HOSTILE, "roots": [0], "text": ""}]
    page = altered(RECORDING, with_detail(recording, strings=[HOSTILE], nodes=[[0] * 3], stages=stages, source=HOSTILE))
    tab.open(page, "#view=kernel&kernel=0&tab=graphs")
    tab.wait_for(".node")
    assert HOSTILE in tab.texts(".node title")[0] and tab.texts("#stage-0") == [HOSTILE]
    tab.click("#tab-source")
    assert tab.texts(".code .text") == [HOSTILE] and tab.texts("img") == []


def test_a_large_graph_is_text_until_it_is_asked_for(tab, recording, altered):
    nodes = [[0, 2, 1]] + [[0, 2, 1, index] for index in range(450)]
    stages = [{"name": "chain", "roots": [450], "text": ""}]
    page = altered(RECORDING, with_detail(recording, strings=["neg", "", "int32"], nodes=nodes, stages=stages))
    tab.open(page, "#view=kernel&kernel=0&tab=graphs")
    assert tab.texts(".code .text")[0].endswith("%450 = neg %449 : int32")
    tab.click(".graph button")
    before = tab.box(".node rect")
    assert len(tab.texts(".node")) == 451
    tab.click("[aria-label='Zoom in']")
    assert tab.box(".node rect")["width"] == pytest.approx(1.5 * before["width"], rel=0.01)


def test_without_dagre_graphs_are_text_and_the_page_says_what_to_install(tab, altered):
    tab.open(altered(DAGRE, ""), "#view=kernel&kernel=0&tab=graphs")
    assert "python3-xstatic-dagre" in tab.texts(".graph .bar")[0] and tab.texts(".code .text")[0]


def test_the_page_has_dagres_licence(page):
    assert "Permission is hereby granted" in DAGRE.search(page.read_text())[0]


def test_the_page_says_what_the_size_bound_cut(tab, page, recording, altered):
    tab.open(page)
    assert tab.each("#cut", "element.hidden") == [True]
    recording["dropped"] = {"events": 1200, "details": 1}
    recording["kernels"][0]["detail"] = None
    tab.open(altered(RECORDING, as_json(recording)), "#view=kernel&kernel=0&tab=source")
    assert re.search(r"1,200 events .* 1 kernel\b", tab.texts("#cut:not([hidden])")[0])
    assert "does not hold" in tab.texts(".absence")[0]


def test_an_empty_recording_and_a_wrong_address_are_explained(tab, recording, altered):
    empty = {key: [] if isinstance(value, list) else value for key, value in recording.items()}
    page = altered(RECORDING, as_json(empty))
    places = {"#view=nowhere": "No kernel ran", "#view=timeline&to=x": "Nothing ran", "#view=kernel": "no such kernel"}
    for place, explanation in places.items():
        tab.open(page, place)
        assert explanation in tab.texts(".absence")[0]


def test_a_move_that_is_noted_late_does_not_undo_a_click(tab, page):
    tab.open(page, "#view=kernel&kernel=0&tab=rewrites")
    # A busy page runs the timer between the change of address and its event.
    tab.evaluate(
        """{
        const later = window.setTimeout;
        let note;
        window.setTimeout = action => void (note = action);
        remember(currentPlace());
        window.setTimeout = later;
        document.querySelector("#tab-source").click();
        note();
        }"""
    )
    tab.settle()
    assert "tab=source" in tab.evaluate("location.hash")

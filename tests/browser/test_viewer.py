"""The HTML viewer, driven by mouse and keyboard. What is on a canvas is read from its tooltips and its pixels."""
import random
from urllib.parse import urlsplit

import pytest
from pictures import BEFORE_AND_AFTER, HOSTILE_NAMES, HOSTILE_STACKS, STACKS, convert, perf_script
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

ROW_HEIGHT = 18

# `ui` loads for a second, then draws for one. `db` starts half-way, and both threads run under `start`.
RECORDING = perf_script(sorted([("ui", i / 50, 1, "start;load" if i < 50 else "start;draw") for i in range(100)] +
                               [("db", 1 + i / 25, 1, "start;query") for i in range(25)], key=lambda sample: sample[1]))


class Canvas:
    """One graph of the page. A place is a percentage of its width, and a depth."""

    def __init__(self, browser, name="graph"):
        self.browser = browser
        self.name = name

    def locate(self, percent, depth):
        scroller = self.browser.find(f"#{self.name} .scroller")
        box = self.browser.box(self.browser.find(f"#{self.name} canvas"))
        offset = (depth + 0.5) * ROW_HEIGHT
        y = box["bottom"] - offset if "upward" in scroller.get_attribute("class") else box["top"] + offset
        return box["left"] + box["width"] * percent / 100, y

    def point(self, percent, depth):
        return self.browser.point(*self.locate(percent, depth))

    def tooltip(self, percent, depth):
        self.point(percent, depth).perform()
        self.browser.settle()
        return self.browser.text("#tooltip") if self.browser.find("#tooltip").is_displayed() else None

    def name_at(self, percent, depth):
        tooltip = self.tooltip(percent, depth)
        return tooltip and tooltip.split(" Total ")[0]

    def click(self, percent, depth):
        self.point(percent, depth).click().perform()
        self.browser.settle()

    def color(self, percent, depth):
        return tuple(self.browser.run("""
            const [canvas, x, y] = arguments, { left, top } = canvas.getBoundingClientRect();
            return [...canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data]""",
                                      self.browser.find(f"#{self.name} canvas"), *self.locate(percent, depth)))


@pytest.fixture
def show(browser, tmp_path):
    def open_viewer(profile, *options, fragment=""):
        browser.open(convert(tmp_path / "viewer.html", profile, *options), fragment)
        return Canvas(browser)
    return open_viewer


def table(browser):
    return browser.run("""return [...document.querySelectorAll("tbody tr")]
        .map((row) => [...row.cells].map((cell) => cell.textContent).join(" | "))""")


def table_names(browser):
    return [row.split(" | ")[-1] for row in table(browser)]


def drag_strip(browser, start, end):
    box = browser.box(browser.find("#strip"))
    browser.point(box["left"] + start * box["width"], box["top"] + 9).click_and_hold() \
        .move_by_offset(round((end - start) * box["width"]), 0).release().perform()
    browser.settle()


def test_zoom_by_mouse_and_back(browser, show):
    graph = show(STACKS)
    assert graph.tooltip(40, 2) == "parse Total 45 samples (45.00%) Self 5 samples (5.00%)"
    assert (graph.name_at(60, 3), graph.name_at(42, 3)) == ("emit", None)
    graph.click(40, 2)
    assert [graph.name_at(percent, 3) for percent in (60, 80, 95)] == ["lex", "alloc", None]
    assert graph.color(95, 3)[3] == 0 and graph.color(80, 3)[3] == 255
    browser.driver.back()
    browser.wait_for(lambda: graph.name_at(60, 3) == "emit")


def test_free_zoom_and_pan(browser, show):
    graph = show(STACKS)
    browser.press("++++")
    assert (graph.name_at(5, 2), graph.name_at(95, 2)) == ("parse", "walk")
    graph.point(10, 1).click_and_hold().move_by_offset(1000, 0).release().perform()
    assert graph.name_at(95, 2) == "parse"
    browser.press(Keys.ESCAPE)
    assert graph.name_at(95, 2) == "write"


def test_keyboard_alone(browser, show):
    graph = show(STACKS)
    browser.press(Keys.UP, Keys.UP, Keys.RIGHT)
    assert browser.text("#details").startswith("walk Total 35 samples")
    browser.press(Keys.ENTER)
    assert graph.name_at(1, 2) == graph.name_at(99, 2) == "walk"
    browser.press(Keys.BACKSPACE)
    assert graph.name_at(1, 2) == "parse"
    browser.press("f", Keys.DOWN, "c")
    assert browser.text("tr[aria-selected]").endswith("parse")
    browser.press(Keys.UP)
    assert browser.text("#details").startswith("sys_write")
    browser.press("?")
    assert "Zoom to a frame" in browser.text("dialog[open]")


def test_search(browser, show):
    graph = show(STACKS)
    browser.press("/", "^(walk|alloc)$")
    assert browser.text("#matched") == "Matched: 45.00% (45 samples)"
    assert graph.color(70, 2) == (217, 140, 255, 255) != graph.color(20, 2)
    browser.press(Keys.ENTER, "3")
    assert table_names(browser) == ["alloc", "walk"]
    browser.press(Keys.ESCAPE)
    assert browser.text("#matched") == "" and len(table(browser)) == 9


def test_inverted_view_starts_from_the_leaves(browser, show):
    graph = show(STACKS)
    browser.find("[value=inverted]").click()
    assert graph.tooltip(40, 1) == "alloc Total 25 samples (25.00%)"
    assert [graph.name_at(40, depth) for depth in (2, 3, 4, 5)] == ["walk", "walk", "main", None]
    assert graph.name_at(50, 2) == "parse"


def test_callers_and_callees_count_recursion_once(browser, show):
    graph, callers = show(STACKS), Canvas(browser, "callers")
    graph.point(60, 2).context_click().perform()
    browser.settle()
    assert callers.tooltip(50, 1) == "main Total 35 samples (35.00%)"
    assert [graph.name_at(percent, 1) for percent in (30, 80)] == ["emit", "walk"]
    browser.find("tbody tr:nth-child(2)").click()
    assert [callers.tooltip(percent, 1) for percent in (30, 80)] == ["walk Total 15 samples (15.00%)",
                                                                     "parse Total 10 samples (10.00%)"]


def test_table_sorts(browser, show):
    show(STACKS, fragment="view=functions")
    assert table(browser)[0] == "30 30.00% | 30 30.00% | lex"
    browser.find("#sort-total button").click()
    assert table(browser)[:3] == ["0 0.00% | 100 100.00% | main", "5 5.00% | 45 45.00% | parse",
                                  "0 0.00% | 35 35.00% | walk"]
    browser.find("#sort-name button").click()
    ascending = table_names(browser)
    browser.find("#sort-name button").click()
    assert ascending == sorted(ascending) == table_names(browser)[::-1]


def test_a_wait_is_the_own_cost_of_the_function_that_waited(browser, show):
    graph = show("main;read;schedule_[k];[blocked];--_[w];write_[w] 60\nmain;work;schedule_[k];[runnable] 40\n")
    assert graph.color(30, 4) != graph.color(90, 4)
    browser.press("3")
    assert table(browser)[:2] == ["60 60.00% | 60 60.00% | read", "40 40.00% | 40 40.00% | work"]


def test_threads(browser, show):
    graph = show(RECORDING)
    threads = Select(browser.find("#thread"))
    assert [option.text for option in threads.options][2:] == ["ui (80.00%)", "db (20.00%)"]
    threads.select_by_visible_text("db (20.00%)")
    assert graph.tooltip(5, 3).startswith("query Total 25 cycles (100.00%)")
    threads.select_by_visible_text("All threads, merged")
    assert graph.tooltip(5, 1).startswith("start Total 125 cycles (100.00%)")


def test_the_time_strip_filters_every_view(browser, show):
    graph = show(RECORDING)
    drag_strip(browser, 0.05, 0.4)
    assert graph.name_at(1, 3) == graph.name_at(99, 3) == "load"
    browser.press("3")
    assert table_names(browser) == ["load", "start"]
    drag_strip(browser, 0.95, 0.6)
    assert table_names(browser) == ["draw", "query", "start"]
    browser.find("#clear-period").click()
    assert len(table(browser)) == 4
    browser.find("#strip").send_keys(Keys.RIGHT, Keys.RIGHT)
    assert table_names(browser) == ["load", "start"]


def test_controls_without_data_are_hidden(browser, show):
    show(STACKS)
    assert not any(browser.find(name).is_displayed() for name in ("#strip", "#thread", "#widths", "[value=chart]"))


def test_time_order(show):
    graph = show(perf_script([("app", i, 1, f"main;{name}") for i, name in enumerate("zaaz")]), "--flamechart")
    assert [graph.name_at(percent, 3) for percent in (10, 30, 70, 90)] == ["z", "a", "a", "z"]
    assert "Total 2 cycles" in graph.tooltip(30, 3)


def test_a_flame_chart_tells_threads_of_one_name_apart(browser, show):
    samples = [perf_script([("pool", i, 1, name)]).replace("pool 100", f"pool {tid}")
               for i, (tid, name) in enumerate([(8, "left"), (9, "right"), (8, "left"), (8, "left")])]
    graph = show("".join(samples), "--flamechart")
    assert [graph.name_at(percent, 2) for percent in (10, 35, 60, 90)] == ["left", "left", "left", "right"]
    Select(browser.find("#thread")).select_by_visible_text("pool (tid 9, 25.00%)")
    assert graph.name_at(10, 2) == "right"


def test_diff(browser, show):
    graph = show(BEFORE_AND_AFTER)
    assert graph.tooltip(35, 2).endswith("Was 10 samples Change +300.00%")
    grew, steady, shrank = (red - blue for red, _, blue, _ in (graph.color(percent, 2) for percent in (35, 65, 98)))
    assert grew > 80 and abs(steady) < 10 and shrank < -80
    Select(browser.find("#widths")).select_by_value("before")
    assert graph.tooltip(80, 2).endswith("Now 0 samples Change gone")
    browser.find("[value=functions]").click()
    browser.find("#sort-change button").click()
    assert table_names(browser)[0] == "grew" and table_names(browser)[-1] == "shrank"


def test_units(browser, show):
    assert show("main 1500000\n", "--unit", "ns").tooltip(50, 1).startswith("main Total 1.50 ms")
    assert "sample" not in browser.text("body")


def test_dark_mode_follows_the_system_until_it_is_chosen(browser, show):
    def is_dark():
        return browser.run("return getComputedStyle(document.body).backgroundColor") == "rgb(24, 24, 27)"

    def emulate(*features):
        browser.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    show(STACKS)
    assert not is_dark()
    emulate({"name": "prefers-color-scheme", "value": "dark"})
    try:
        browser.wait_for(is_dark)
        browser.press("d")
        assert not is_dark()
    finally:
        emulate()


def test_the_address_restores_the_view_even_for_a_new_recording(browser, show):
    graph = show(RECORDING)
    drag_strip(browser, 0.6, 0.9)
    browser.press("2", "t", "t", "d", "f", "/", "dra", Keys.ENTER)
    graph.click(50, 2)
    page = [browser.text(part) for part in ("#details", "#matched", "#period", "[aria-selected=true]")]
    show(perf_script([("other", 0, 1, "first")]) + RECORDING, fragment=urlsplit(browser.driver.current_url).fragment)
    assert [browser.text(part) for part in ("#details", "#matched", "#period", "[aria-selected=true]")] == page
    assert page[0].startswith("start") and "dark" in browser.find("html").get_attribute("class")


def test_a_senseless_address_gives_the_defaults(show):
    address = "view=x&thread=9&period=7-99999&sort=constructor&zoom=a.b&function=%&widths=before"
    graph = show(RECORDING, fragment=address)
    assert graph.tooltip(50, 0).startswith("all Total 125 cycles")


def test_hostile_names_stay_text(browser, show):
    title = "</title></script><img src=x onerror=window.hacked=1>"
    graph = show(HOSTILE_STACKS, "--title", title, "--subtitle", title, "--notes", title, "--countname", title)
    assert {graph.name_at(8 + 100 / 6 * i, 2) for i in range(6)} == set(HOSTILE_NAMES.values())
    browser.press("3")
    assert set(table_names(browser)) == {"main", *HOSTILE_NAMES.values()}
    assert browser.driver.title == title
    assert browser.run("return window.hacked ?? document.querySelector('img')") is None


def test_a_deep_stack_scrolls_to_the_selected_frame(browser, show):
    graph = show(";".join(f"f{depth}" for depth in range(1, 1001)) + " 1\n")
    browser.press(Keys.UP * 60, Keys.ENTER)
    browser.driver.refresh()
    browser.settle()
    assert browser.text("#details").startswith("f60 ")
    assert 20 < int(graph.name_at(50, 0)[1:]) <= 60


def test_a_hundred_thousand_stacks(browser, show):
    choose = random.Random(1).choices
    names = [f"function{i}" for i in range(2000)]
    graph = show("".join(f"main;d{';d'.join(f'{i:05}')};{';'.join(choose(names, k=4))} 1\n" for i in range(100_000)))
    assert graph.tooltip(50, 1).startswith("main Total 100,000 samples")
    for depth in (3, 5, 6):
        graph.click(5, depth)
    assert " Total 1 sample " in graph.tooltip(50, 10)
    browser.press("2", "/", "^function7$", Keys.ENTER, "3")
    [row] = table(browser)
    assert f"({row.split(' | ')[1].split()[0]} samples)" in browser.text("#matched")
    assert browser.run("return document.querySelectorAll('*').length") < 1000

"""The SVG as a document, which is all that it is with scripts off, and the listings for the terminal."""
import re
from collections import namedtuple
from xml.etree import ElementTree

import pytest
from pictures import BEFORE_AND_AFTER, HOSTILE_NAMES, HOSTILE_STACKS, STACKS, convert, perf_script
from support import dowse

Box = namedtuple("Box", "name title label x width y height color element")


class Svg:
    def __init__(self, path):
        self.root = ElementTree.parse(path).getroot()
        self.boxes = [self.read_box(element) for element in self.part("frames")]

    @staticmethod
    def read_box(element):
        title, rect = element.findtext("{*}title"), element.find("{*}rect")
        x, width, y, height = (float(rect.get(key).rstrip("%")) for key in ("x", "width", "y", "height"))
        return Box(title.rsplit(" (", 1)[0], title, element.findtext("{*}text"), x, width, y, height,
                   tuple(bytes.fromhex(rect.get("fill")[1:])), element)

    def part(self, name):
        return self.root.find(f".//*[@id='{name}']")

    def __getitem__(self, name):
        [box] = [box for box in self.boxes if box.name == name]
        return box

    def row_of(self, name):
        y = next(box.y for box in self.boxes if box.name == name)
        return [(box.name, box.x, box.width) for box in self.boxes if box.y == y]


@pytest.fixture
def draw(tmp_path):
    return lambda profile, *options: Svg(convert(tmp_path / "graph.svg", profile, *options))


def listing(profile, *options):
    return dowse("convert", "-", *options, input=profile).stdout


def test_widths_follow_weights_and_callees_sit_on_their_callers(draw):
    svg = draw(STACKS)
    assert svg.row_of("parse") == [("parse", 0, 45), ("tiny [inlined]", 45, 1), ("walk", 46, 35), ("write", 81, 19)]
    assert svg.row_of("lex") == [("alloc", 0, 10), ("lex", 10, 30), ("emit", 46, 20), ("walk", 66, 15),
                                 ("sys_write [kernel]", 81, 19)]
    assert svg["lex"].y < svg["parse"].y < svg["main"].y < svg["all"].y
    assert svg["parse"].title == "parse (45 samples, 45.00%)"
    assert svg["tiny [inlined]"].title == "tiny [inlined] (1 sample, 1.00%)"


def test_periods_are_weights_and_not_counts(draw):
    svg = draw(perf_script([("app", 0, 1, "main;light"), ("app", 1, 9, "main;heavy")]))
    assert (svg["light"].width, svg["heavy"].width) == (10, 90)
    assert svg["heavy"].title == "heavy (9 cycles, 90.00%)"
    assert svg.part("details").text == "10 cycles in 2 samples"


@pytest.mark.parametrize("options, shown", [
    ([], "1,572,864 samples"),
    (["--unit", "ns"], "1.57 ms"),
    (["--unit", "bytes"], "1.50 MiB"),
    (["--unit", "ns", "--countname", "ticks"], "1,572,864 ticks"),
    (["--factor", "0.5"], "786,432 samples"),
])
def test_units(draw, options, shown):
    assert draw("main 1572864\n", *options)["main"].title == f"main ({shown}, 100.00%)"


@pytest.mark.parametrize("name, percent, label", [
    ("alloc::vec::Vec<T, A>::push", 50, "alloc::vec::Vec<T, A>::push"),
    ("alloc::vec::Vec<T, A>::push", 8, "Vec::push"),
    ("llvm::ModuleToFunctionPassAdaptor::run", 10, "ModuleToF…::run"),
    ("alloc::vec::Vec<T, A>::push", 4, "push"),
    ("<core::iter::Map<I, fn() -> u8> as core::iter::Iterator>::fold", 8, "Map::fold"),
    ("app::worker::run::{{closure}}", 12, "run::{{closure}}"),
    ("std::vector<int, std::allocator<int> >::resize(unsigned long)", 12, "vector::resize"),
    ("java/util/concurrent/HashMap.get", 8, "HashMap.get"),
    ("überlänge_überall", 4, "über…"),
    ("anything", 1, None),
])
def test_a_label_keeps_the_telling_part_of_its_name(draw, name, percent, label):
    assert draw(f"{name} {percent}\nother {100 - percent}\n")[name].label == label


def test_hostile_text_stays_text(draw):
    title = "</text><script>&\x1b"
    svg = draw(HOSTILE_STACKS + "main;not\uffffxml 1\n".encode(), "--title", title, "--subtitle", title,
               "--notes", title, "--nametype", title, "--fonttype", '"><script>')
    assert {box.name for box in svg.boxes} == {"all", "main", "not\ufffdxml", *HOSTILE_NAMES.values()}
    assert [svg.part(name).text for name in ("title", "subtitle", "notes")] == ["</text><script>&\\x1b"] * 3
    assert len(svg.root.findall(".//{*}script")) == 1


@pytest.mark.parametrize("form", ["top", "tree"])
def test_hostile_names_cannot_drive_a_terminal(form):
    text = dowse("convert", "-", "--format", form, input=HOSTILE_STACKS, text=False).stdout.decode()
    assert all(name in text for name in HOSTILE_NAMES.values()) and "\x1b" not in text


def test_inverted_puts_the_root_at_the_top(draw):
    svg = draw(STACKS, "--inverted")
    assert svg["all"].y < svg["main"].y < svg["lex"].y
    assert svg.part("title").text == "Icicle Graph"


def test_a_flame_chart_keeps_time_order_within_each_thread(draw):
    samples = [("ui", "main;z"), ("db", "run;query"), ("ui", "main;a"), ("ui", "main;a"), ("ui", "main;z")]
    svg = draw(perf_script([(thread, i, 1, stack) for i, (thread, stack) in enumerate(samples)]), "--flamechart")
    assert svg.row_of("main") == [("main", 0, 80), ("run", 80, 20)]
    assert svg.row_of("z") == [("z", 0, 20), ("a", 20, 40), ("z", 60, 20), ("query", 80, 20)]


@pytest.mark.parametrize("options, is_drawn", [
    (["--min-width", "1"], True),
    (["--min-width", "1.1"], False),
    (["--minwidth", "11"], True),
    (["--minwidth", "13"], False),
    (["--minwidth", "13", "--width", "2000"], True),
    (["--minwidth", "2%"], False),
])
def test_minimum_width(draw, options, is_drawn):
    svg = draw(STACKS, *options)
    assert any(box.name.startswith("tiny") for box in svg.boxes) == is_drawn
    assert svg["write"].x == 81


def test_sizes_and_fonts(draw):
    svg = draw(STACKS, "--width", "800", "--height", "30", "--fontsize", "20", "--fonttype", "Courier")
    assert [svg.root.get(key) for key in ("width", "font-size", "font-family")] == ["800", "20", "Courier"]
    assert svg["all"].y - svg["main"].y == 30
    assert draw(STACKS, "--fontwidth", "3.5")["sys_write [kernel]"].label == "sys…"


def test_total_leaves_room_for_a_larger_profile(draw):
    assert draw(STACKS, "--total", "400")["main"].title == "main (100 samples, 25.00%)"


def test_colours_depend_on_the_name_alone_unless_random(draw):
    def colors(*options):
        return [box.color for box in draw(STACKS, *options).boxes]
    assert draw("other;lex 1\n")["lex"].color == draw(STACKS)["lex"].color
    assert colors() == colors("--deterministic") != colors("--hash")
    assert colors("--random") != colors("--random")


@pytest.mark.parametrize("palette, name, strongest", [
    ("hot", "lex", "red"), ("hot", "read_[k]", "blue"), ("mem", "lex", "green"), ("io", "lex", "blue"),
    ("java", "java/util/Map.get", "green"), ("java", "malloc", "red"), ("js", "run /app/main.js", "green"),
    ("perl", "Perl_runops", "green"), ("rust", "core::ptr::read", "red"), ("green", "lex", "green"),
])
def test_palettes(draw, palette, name, strongest):
    color = draw(f"{name} 1\n", "--colors", palette).boxes[-1].color
    assert ("red", "green", "blue")[color.index(max(color))] == strongest


def test_background(draw):
    svg = draw(STACKS, "--bgcolors", "#102030")
    assert [stop.get("stop-color") for stop in svg.part("paper")] == ["#102030"] * 2
    assert svg.root.get("class") == "dark"


@pytest.mark.parametrize("options, red, blue", [([], "grew", "shrank"), (["--negate"], "shrank", "grew")])
def test_diff_colours(draw, options, red, blue):
    svg = draw(BEFORE_AND_AFTER, *options)
    warmth = {box.name: box.color[0] - box.color[2] for box in svg.boxes}
    assert warmth[red] > 80 and warmth[blue] < -80 and abs(warmth["steady"]) < 10
    assert svg["grew"].title == "grew (40 samples, 40.00%; was 10 samples, +300.00%)"


def test_palette_and_attribute_files_as_an_editor_on_windows_saves_them(draw, tmp_path):
    (tmp_path / "colors").write_bytes(b"\xef\xbb\xbflex->rgb(1,2,3)\r\n\r\na->b->rgb(4,5,6)\r\n")
    (tmp_path / "links").write_bytes(b"emit\thref=emit.html?a=1&b=2\tclass=mine\r\nwrite\ttitle=slow\r\n")
    svg = draw(STACKS + "a->b 1\n", f"--cp={tmp_path / 'colors'}", "--nameattr", tmp_path / "links")
    assert (svg["lex"].color, svg["a->b"].color) == ((1, 2, 3), (4, 5, 6))
    assert [svg["emit"].element.get(key) for key in ("href", "class")] == ["emit.html?a=1&b=2", "mine"]
    assert svg["slow"].label == "write"


@pytest.mark.parametrize("options, message", [
    (["--colors", "pink"], "unknown palette 'pink'"),
    (["--bgcolors", "#12"], "the background '#12' is not"),
    (["--search-color", "loud"], "the search colour 'loud' is not"),
    (["--width", "5"], "the image width must be from 100"),
    (["--total", "99"], "--total 99 is less than the profile's own total, 100"),
    (["--nameattr", "links"], "links:2: 'onclick' is not one of"),
    (["--cp=links"], "links:2: expected NAME->rgb(R,G,B)"),
])
def test_bad_options_are_named(tmp_path, options, message):
    (tmp_path / "links").write_text("\nmain\tonclick=alert(1)\n")
    result = dowse("convert", "-", "-o", "graph.svg", *options, input=STACKS, status=None, cwd=tmp_path)
    assert result.returncode in (1, 2) and message in result.stderr
    assert not (tmp_path / "graph.svg").exists()


def test_top_counts_recursion_once():
    assert listing(STACKS, "--format", "top", "--limit", "8") == """\
100 samples

 Self         %  Total         %  Function
   30    30.00%     30    30.00%  lex
   25    25.00%     25    25.00%  alloc
   20    20.00%     20    20.00%  emit
   19    19.00%     19    19.00%  sys_write [kernel]
    5     5.00%     45    45.00%  parse
    1     1.00%      1     1.00%  tiny [inlined]
    0     0.00%    100   100.00%  main
    0     0.00%     35    35.00%  walk
"""


def test_top_of_a_diff_starts_with_the_largest_changes():
    rows = [line.split() for line in listing(BEFORE_AND_AFTER, "--format", "top").splitlines()[3:7]]
    assert [(row[-1], *row[:3]) for row in rows] == [
        ("grew", "40", "10", "+300.00%"), ("shrank", "10", "40", "-75.00%"),
        ("new", "20", "0", "new"), ("gone", "0", "20", "gone")]


def test_a_deep_tree_is_not_indented_without_end():
    lines = listing(";".join(f"f{i}" for i in range(65000)) + " 1\n", "--format", "tree").splitlines()[3:]
    assert len(lines) == 65000 and max(map(len, lines)) < 200
    assert lines[64].endswith("%  " + "  " * 63 + "└ f64") and lines[65].endswith("%  [+64] └ f65")
    assert lines[-1].endswith("%  [+64960] " + "  " * 38 + "└ f64999")


def test_tree_sums_what_it_leaves_out():
    assert listing(STACKS, "--format", "tree", "--min-width", "16") == """\
100 samples

Total         %   Self         %  Function
  100   100.00%      0     0.00%  main
   45    45.00%      5     5.00%  ├ parse
   30    30.00%     30    30.00%  │ ├ lex
   10    10.00%     10    10.00%  │ └ (1 under 16%)
   35    35.00%      0     0.00%  ├ walk
   20    20.00%     20    20.00%  │ ├ emit
   15    15.00%      0     0.00%  │ └ (1 under 16%)
   19    19.00%      0     0.00%  ├ write
   19    19.00%     19    19.00%  │ └ sys_write [kernel]
    1     1.00%      1     1.00%  └ (1 under 16%)
"""


def test_columns_line_up_whatever_the_unit():
    lines = listing("a 5\nb 5000\nc 5000000000\n", "--unit", "ns", "--format", "top").splitlines()[2:]
    assert len({re.search(r"\w+$", line).start() for line in lines}) == 1
    assert [line.split()[:2] for line in lines[1:]] == [["5.00", "s"], ["5.00", "µs"], ["5", "ns"]]

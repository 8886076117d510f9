"""Every format is read rightly, also as people save it, and what cannot be read is named."""
import gzip
import json
import re
import zlib

import pytest

from converting import convert, fold, refusal, seed, stacks
from support import DOWSE, dowse, run

EXPECTED = {
    "perf/graph.txt": ("nanoseconds", {
        "web 2 [io];main;json::parse;next_byte_[i];read;vfs_read_[k]": 9,
        "web 2 [io];[unknown];[libz.so.1];JS:draw app.js:3_[j]": 1}),
    "perf/flat.txt": ("cycles", {"dd;copy": 500, "cc1;schedule_[k]": 100}),
    "perf/events.txt": ("samples", {"app;main;report": 2}),
    "dtrace/aggregation.txt": ("samples", {
        "web;main;<T as web::Serve>::run;read;sys_syscall_[k];zfs_read_[k]": 7,
        "web;0x7f00aa;java/lang/Thread.run()V;web`0x4011aa": 2}),
    "bpftrace/maps.txt": ("samples", {
        "web 2 [io];main;write;entry_SYSCALL_64_after_hwframe_[k];vfs_write_[k]": 31,
        "web 2 [io];main;parse": 4, "idle": 2}),
    "folded/plain.txt": ("samples", {
        "main;parse;read_[k]": 12, "main;parse": 3, "main;draw line;blend_[i]": 1.5, "main;f::<[u8\uff1b 2]>": 4}),
    "instruments/time.txt": ("nanoseconds", {
        "web (4021);Main Thread  0x1a2b;main": 90e9, "web (4021);Main Thread  0x1a2b;main;parse": 1.25e9,
        "web (4021);Main Thread  0x1a2b;main;draw": 5e5, "web (4021);Main Thread  0x1a2b;main;draw;blend": 2e6}),
    "instruments/new.txt": ("nanoseconds", {"start;main": 4.93e9, "thread_start": 3e6}),
    "instruments/old.txt": ("nanoseconds", {"start;main": 4200e6, "start;main;parse()": 73e6}),
    "instruments/cycles.txt": ("cycles", {"main;parse": 2e9, "main;draw": 808, "main;draw;blend": 532}),
    # main's 0.01 MB is rounding: its callees hold all 30 allocations.
    "instruments/allocations.txt": ("bytes", {"main;parse": 3 << 19, "main;parse;malloc": 1 << 19,
                                              "main;malloc": 1 << 20}),
    "sample/report.txt": ("samples", {
        "Thread_77 DispatchQueue_1: com.apple.main-thread (serial);start;main": 5,
        "Thread_77 DispatchQueue_1: com.apple.main-thread (serial);start;main;parse(char const*)": 4,
        "Thread_77 DispatchQueue_1: com.apple.main-thread (serial);start;main;web`0x1f2c": 1,
        "Thread_78: pool;__ulock_wait": 10}),
    "xctrace/rows.xml": ("nanoseconds", {"Main Thread;main;parse(A&)": 2e6, "Main Thread": 500,
                                         "Main Thread;main;draw": 1000, "Main Thread;main": 500}),
    "speedscope/both.json": ("nanoseconds", {"ui;main;parse": 1.5e6, "ui;main": 2e6, "io;main": 1e4,
                                             "io;main;parse": 2e4}),
    "pprof/heap.pb": ("bytes", {"main;parse;grow_[i]": 4096, "main;0xabc": 64}),
}
TEXTS = [name for name in EXPECTED if not name.startswith("pprof")]
LINE_TEXTS = [name for name in TEXTS if name.endswith(".txt")]


def unit_of(data, *options):
    profile = json.loads(convert(data, "--format", "speedscope", *options).stdout)["profiles"][0]
    return profile.get("unitName", profile["unit"])


@pytest.mark.parametrize("name", EXPECTED)
def test_sample(name):
    unit, expected = EXPECTED[name]
    done = dowse("convert", seed(name))
    assert stacks(done.stdout) == expected
    assert "skipped" not in done.stderr
    assert unit_of(seed(name).read_bytes()) == unit


@pytest.mark.parametrize("name", EXPECTED)
def test_gzip_in_several_members(name):
    data = seed(name).read_bytes()
    packed = gzip.compress(data[:50]) + gzip.compress(data[50:]) + bytes(9)
    assert stacks(convert(packed).stdout) == EXPECTED[name][1]


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf16-gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "blank-lines": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
    "prompt": lambda text: ("ann@box:~/web$ head -n 500\n" + text).encode(),
    "title": lambda text: ("Profile of March 2024\n\n" + text).encode(),
}


@pytest.mark.parametrize("name", TEXTS)
def test_as_people_save_it(name):
    text = seed(name).read_text()
    for way, save in SAVED.items():
        assert stacks(convert(save(text)).stdout) == EXPECTED[name][1], way


@pytest.mark.parametrize("prompt", ["(venv) ann@box:~$", "bash-5.2#", "mac:src ann$", "~/src $", r"C:\Users\ann>"])
def test_a_command_that_ends_in_a_number_is_no_stack(prompt):
    text = f"{prompt} head -n 20\nscala:App$ 1\nC# worker;f 2\n"
    assert fold(text) == {"scala:App$": 1, "C# worker;f": 2}


@pytest.mark.parametrize("name", LINE_TEXTS)
def test_no_break_spaces(name):
    assert stacks(convert(seed(name).read_text().replace(" ", "\u00a0")).stdout) == EXPECTED[name][1]


@pytest.mark.parametrize("name", [name for name in LINE_TEXTS if re.match("instruments|folded|perf", name)])
def test_decimal_commas(name):
    text = re.sub(r"(?<=\d)\.(?=\d+(?:[ :%m\u2007\n]))", ",", seed(name).read_text())
    assert stacks(convert(text).stdout) == EXPECTED[name][1]


def test_grouped_digits():
    assert fold("a;b 1,234,567\na;c 1.234,5\na;d 1\u202f234\na;e 1'000\na;f 2e3\n") == {
        "a;b": 1234567, "a;c": 1234.5, "a;d": 1234, "a;e": 1000, "a;f": 2000}


def test_ambiguous_comma_is_not_guessed():
    text = "a;b 5\na;c 1,234\n"
    assert re.search(r"line 2: the comma in 1,234 .*\n.*--decimal-mark", refusal(text))
    assert fold(text, "--decimal-mark=point")["a;c"] == 1234
    assert fold(text, "--decimal-mark=comma")["a;c"] == 1.234


@pytest.mark.parametrize("total, self_weight", [("1.234,0ms  100,0%", "1.234"), ("1,234.0ms  100.0%", "1,234")])
def test_instruments_percentages_show_the_locale(total, self_weight):
    assert fold(f"Running Time\tSelf (ms)\t\tSymbol Name\n{total}\t{self_weight}\t \tmain\n") == {"main": 1234e6}


def test_instruments_columns_in_any_order():
    text = "Symbol Name\tSelf Weight\tWeight\tLibrary\nmain\t1 ms\t3 ms\tweb\n parse\t2 ms\t2 ms\t\n"
    assert fold(text) == {"main": 1e6, "main;parse": 2e6}


@pytest.mark.parametrize("name, line", [("perf/graph.txt", 7), ("dtrace/aggregation.txt", 4), ("folded/plain.txt", 2),
                                        ("bpftrace/maps.txt", 3), ("instruments/time.txt", 5),
                                        ("sample/report.txt", 8)])
def test_bad_line_is_reported_and_the_rest_kept(name, line):
    lines = seed(name).read_text().splitlines(keepends=True)
    lines.insert(line - 1, "what is this\n")
    done = convert("".join(lines))
    assert re.search(f"stdin: line {line}: skipped .*: what is this\n", done.stderr)
    assert stacks(done.stdout) == EXPECTED[name][1]


def test_many_bad_lines_are_counted():
    done = convert("a;b 1\n" * 10 + "bad\n" * 25)
    assert done.stderr.count("\n") == 11 and "25 bad lines in all" in done.stderr


def test_frames_under_a_broken_perf_header_join_no_other_stack():
    done = convert("a 1 1.0: 5 cycles:\n\t1 f (/a)\n\nbroken\n\t2 g (/a)\n\na 1 2.0: 1 cycles:\n\t2 g (/a)\n")
    assert stacks(done.stdout) == {"a;f": 5, "a;g": 1}
    assert "line 4: skipped" in done.stderr


def test_period_is_a_weight_and_not_a_count():
    text = seed("perf/graph.txt").read_text()
    assert sorted(fold(text, "--samples").values()) == [1, 1]
    assert unit_of(text, "--samples") == "samples"
    assert re.search(r"\b2 samples", convert(text, "--format", "top").stdout)
    assert "no count of samples" in refusal(seed("instruments/time.txt").read_text(), "--samples")


@pytest.mark.parametrize("header, expected", [("my app 70 ", "my app;main;f"), ("my app ", "my app;main;f"),
                                              ("app 70 cycles: ", "app;main;f"), ("", "main;f")])
def test_perf_with_chosen_fields(header, expected):
    assert fold(f"{header}\n\t    11a0 f\n\t    11de main\n\n" * 2) == {expected: 2}


def test_perf_thread_ids_and_source_lines():
    assert {stack.split(";")[0] for stack in fold(seed("perf/graph.txt").read_text(), "--tid")} == {
        "web 2 [io]-4021/4022", "web 2 [io]-4021/4023"}
    assert fold(seed("perf/flat.txt").read_text(), "--lines") == {
        "dd;copy (dd.c:40)": 300, "dd;copy (dd.c:41)": 200, "cc1;schedule_[k]": 100}


def test_large_perf_input_keeps_every_sample_in_order():
    """It spans many blocks of input, and many batches for the second thread."""
    samples = [[f"f{(number * 7 + depth) % 23 % (depth + 2)}" for depth in range(number % 19 + 1)]
               for number in range(20000)]
    text = "".join(f"app 1 {number + 1}.5: {number + 1} cycles:\n"
                   + "".join(f"\t{number:16x} {name}+{number:#x} (/bin/app)\n" for name in reversed(sample)) + "\n"
                   for number, sample in enumerate(samples))
    assert convert(text, "--flamechart").stdout.splitlines() == [
        f"app;{';'.join(sample)} {number + 1}" for number, sample in enumerate(samples)]


@pytest.mark.parametrize("name, event, expected", [
    ("perf/events.txt", "cpu-clock", {"app;main": 250000}),
    ("bpftrace/maps.txt", "@heap", {"main;malloc": 4096}),
    ("pprof/heap.pb", "alloc_objects", {"main;parse;grow_[i]": 3, "main;0xabc": 1})])
def test_choosing_an_event(name, event, expected):
    data = seed(name).read_bytes()
    assert fold(data, "--event", event) == expected
    assert re.search(f"no 'nothing' .*{event}", refusal(data, "--event", "nothing"))


def test_events_left_out_are_named():
    assert "read log:message and left out cpu-clock" in convert(seed("perf/events.txt").read_text()).stderr


def test_dtrace_keys_after_the_stack_and_stacks_without_values():
    frames = "              app`leaf+0x1\n              app`main+0x2\n"
    assert fold(f"\n{frames}  app          12\n") == {"app;main;leaf": 12}
    assert fold(f"     4021\n{frames}       3\n\n       5\n\n") == {"4021;main;leaf": 3, "[no stack]": 5}
    assert fold(f"  0  12  write:entry\n{frames}\n" * 3) == {"main;leaf": 3}


def test_unit_of_plain_numbers():
    assert fold("a;b 3\n", "--unit", "ms") == {"a;b": 3e6}
    assert [unit_of("a;b 3\n", "--unit", unit) for unit in ("us", "kb", "calls")] == ["nanoseconds", "bytes", "calls"]


def test_two_counts():
    done = dowse("convert", seed("folded/diff.txt"))
    assert done.stdout == "main;new 0 2\nmain;old 5 0\nmain;parse 10 30\n"
    assert "--counts 1" in done.stderr
    assert fold("pool;worker 1 5\n", "--counts", "1") == {"pool;worker 1": 5}
    assert fold("pool;worker 1 5\npool;idle 2\n") == {"pool;worker 1": 5, "pool;idle": 2}


def test_mangled_names():
    assert fold("_ZN3web4main17h0123456789abcdefE;_RNvNtCs1234_3web4json5parse;_ZN2ui4drawEi_[i] 1\n") == {
        "web::main;web::json::parse;ui::draw_[i]": 1}


@pytest.mark.parametrize("data, message", [
    (b"", "the input is empty"),
    (b"\r\n \r\n", "the input is empty"),
    (b"Dear diary,\ntoday was slow.\n", "unknown format; it starts: Dear diary,"),
    (b"PERFILE2h\0\0\0", "perf script -i"),
    (b"\x28\xb5\x2f\xfd\0", "zstdcat"),
    (b"# Samples: 4  of event 'cycles'\n# Event count (approx.): 9\n4 main;f (inlined)\n", "`perf report`"),
    (b"<svg></svg>", "a picture"),
    (b"CPU     ID       FUNCTION:NAME\n  8  35077   :tick-60s\n", "found no samples"),
    (b"@h[\n    main+1\n]: \n[2, 4)   1 |@@|\n", "line 3: a histogram"),
    (b"Weight   Self Weight   Symbol Name\n1 s   1 s   main\n", "not separated by tabs"),
    (b"<trace-toc></trace-toc>", "--xpath"),
    (b'<trace-query-result>\n<row><backtrace ref="5"/></row>', "line 2: <backtrace ref=\"5\"> refers to nothing"),
    (seed("xctrace/rows.xml").read_bytes()[:700], "cut short"),
    (seed("pprof/heap.pb").read_bytes()[:-3], "damaged or cut short"),
    (seed("speedscope/both.json").read_bytes().replace(b"[0, 1]", b"[0, 7]"), "only 2 frames"),
    (seed("speedscope/both.json").read_bytes().replace(b", 9]", b"]"), "3 samples and 2 weights"),
    (seed("speedscope/both.json").read_bytes().replace(b"[0, 1]", b'[0, "1"]'), "not a whole number"),
    (seed("speedscope/both.json").read_bytes().replace(b"[0],", b"[0]"), "line 2: bad JSON"),
    (b"Title\n\n" + seed("speedscope/both.json").read_bytes()[:-9], "line 8: bad JSON"),
    (b'{"shared": ' + b"[" * 100000, "maximum parsing depth"),
    ("a;b 1\n".encode("utf-16-le"), "UTF-16 with no byte order mark"),
    ("a;b 1\n".encode("utf-16-be"), "UTF-16 with no byte order mark"),
    ("a;b 1\n".encode("utf-16")[:-1], "UTF-16 text is cut short"),
    ("a;\ud800 1\n".encode("utf-16", "surrogatepass"), "half of a surrogate pair"),
    (gzip.compress(b"a;b 1\n" * 99)[:-9], "gzip data is cut short"),
    (gzip.compress(b"a;b 1\n")[:-8] + bytes(8), "gzip data is damaged"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_refusal_names_the_cause(data, message):
    assert message in refusal(data)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_keeps_every_character(encoding):
    assert fold("\ufeffmain;größe;𝜆 3\n".encode(encoding)) == {"main;größe;𝜆": 3}


def test_dtrace_integer_keys_are_not_frames():
    stack = "              app`f+0x1\n              app`main+0x2\n"
    assert fold(f"\n{stack}        0               5\n\n{stack}        1               7\n") == {
        "0;main;f": 5, "1;main;f": 7}
    assert fold(f"\n        0  app\n{stack}                5\n") == {"0 app;main;f": 5}


def test_trace_bundle_gives_the_export_command(tmp_path):
    (tmp_path / "run.trace").mkdir()
    assert "xctrace export --input" in dowse("convert", tmp_path / "run.trace", status=1).stderr
    assert "is a folder" in dowse("convert", tmp_path, status=1).stderr


def test_limits():
    assert "line 2: the line is longer than the limit of 16 MiB" in refusal("a;b 1\n" + "x" * (17 << 20))
    assert "line 1: a stack is deeper than the limit of 65536" in refusal("f;" * 65536 + "f 1\n")
    packer = zlib.compressobj(9, wbits=31)
    bomb = b"".join(packer.compress(part) for part in [b"a;b 1\n"] + [b" " * (1 << 20) + b"\n"] * 80) + packer.flush()
    assert "grows more than the limit of 500 times" in refusal(bomb, "--from", "folded")


def test_memory_follows_distinct_stacks(tmp_path):
    def peak_kib(repeats):
        path = tmp_path / "perf.txt"
        path.write_text("a 1 1.0: 1 cycles:\n\t1 f (/a)\n\t2 g (/a)\n\n" * repeats)
        # A process's peak starts at its parent's size, so it is read when dowse gets to a second input, a FIFO.
        script = 'mkfifo "$3"; "$1" convert "$2" "$3" >/dev/null & exec 3>"$3"; grep VmHWM /proc/$!/status; rm "$3"'
        return int(run("sh", "-c", script, "sh", DOWSE, path, tmp_path / "fifo", status=0).stdout.split()[1])

    assert peak_kib(1_000_000) < peak_kib(100_000) + 1024

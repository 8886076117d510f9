"""Several outputs from one run, and what only some formats keep: threads' ids, mappings and addresses."""
import gzip
import json
import os
import re

import pytest

from converting import convert, fold, refusal, seed, stacks
from support import dowse, run

TREE = "app;main;parse 4\napp;main;draw 3\n"


def perf_text(*samples):
    """Each sample is a header's thread, and frames from the leaf."""
    return "".join(f"{thread} {1 + number / 1000:.6f}: 1 cycles:\n" + "".join(f"\t1 {frame}\n" for frame in frames)
                   + "\n" for number, (thread, *frames) in enumerate(samples))


NAMESAKES = perf_text(*[("pool 7/8", "left (/app)"), ("pool 7/9", "right (/app)")] * 3)


@pytest.mark.parametrize("options", [[], ["--lines"], ["--flamechart"], ["--reverse", "--post-process", "cat"]],
                         ids=lambda options: options[0] if options else "plain")
def test_each_file_is_what_it_would_be_alone(tmp_path, options):
    text = seed("perf/graph.txt").read_text()
    names = ["a.folded", "a.pb.gz", "a.top", "a.tree"]
    convert(text, *options, *[f"-o{name}" for name in names], cwd=tmp_path)
    for name in names:
        convert(text, *options, "-o", f"alone-{name}", cwd=tmp_path)
        assert (tmp_path / name).read_bytes() == (tmp_path / f"alone-{name}").read_bytes(), name


def test_format_is_for_the_names_that_do_not_tell(tmp_path):
    assert "Self" in convert(TREE, "-o", "a.svg", "-o", "-", "--format", "top", cwd=tmp_path).stdout
    assert (tmp_path / "a.svg").read_text().startswith("<?xml")
    done = convert(TREE, "-o", "a.svg", "-o", "a.html", "--format", "top", cwd=tmp_path, status=2)
    assert "none of the files would be written as top" in done.stderr


@pytest.mark.parametrize("first, second", [("a.svg", "./a.svg"), ("a.svg", "link.svg"), ("-", "/dev/stdout")])
def test_one_file_twice_is_refused(tmp_path, first, second):
    (tmp_path / "link.svg").symlink_to("a.svg")
    assert "are the same file" in convert(TREE, "-o", first, "-o", second, cwd=tmp_path, status=2).stderr


def test_all_files_are_checked_before_the_command_runs(tmp_path):
    done = dowse("flame", "-o", "a.svg", "-o", "no/a.html", "--", "touch", "ran", cwd=tmp_path, status=1)
    assert "cannot write no/a.html" in done.stderr
    assert os.listdir(tmp_path) == []


def test_a_file_that_fails_does_not_cost_the_others(tmp_path):
    assert "No space left" in refusal(TREE, "-o", "/dev/full", "-o", tmp_path / "a.folded")
    assert stacks((tmp_path / "a.folded").read_text()) == stacks(TREE)


def test_the_filter_runs_once(tmp_path):
    convert(TREE, "-o", "a.svg", "-o", "a.html", "--post-process", "echo >> runs; cat", cwd=tmp_path)
    assert (tmp_path / "runs").read_text() == "\n"


@pytest.mark.parametrize("command", [["io", "-o", "a", "-o", "b", "--", "true"],
                                     ["-h", "-s", "a.d", "-o", "a", "-o", "b"]], ids=["tool", "header"])
def test_a_second_file_for_text_is_refused(tmp_path, command):
    assert "-o" in dowse(*command, cwd=tmp_path, status=2).stderr
    assert os.listdir(tmp_path) == []


def test_namesakes_merge_unless_ids_are_asked_for():
    assert fold(NAMESAKES) == {"pool;left": 3, "pool;right": 3}
    assert fold(NAMESAKES, "--tid") == {"pool-7/8;left": 3, "pool-7/9;right": 3}


def test_a_flame_chart_keeps_namesakes_apart(tmp_path):
    convert(NAMESAKES, "--flamechart", "-oa.folded", "-oa.svg", "-oa.json", "-oa.tree", cwd=tmp_path)
    assert (tmp_path / "a.folded").read_text() == "pool;left 3\npool;right 3\n"
    assert re.findall(r"<title>(\w+) \(3 ", (tmp_path / "a.svg").read_text()).count("pool") == 2
    assert json.loads((tmp_path / "a.json").read_text())["profiles"][0]["weights"] == [3, 3]
    assert (tmp_path / "a.tree").read_text().count("pool") == 1


def raw_pprof(path):
    return run("go", "tool", "pprof", "-raw", "-symbolize=none", path, status=0, timeout=600).stdout


@pytest.mark.parametrize("frames, first", [
    (["now ([vdso])", "time (/lib/libc.so.6)", "main (/bin/app)", "start (/lib/libc.so.6)"], "/bin/app"),
    (["now ([vdso])", "time (/lib/libc.so.6)"], "/lib/libc.so.6"),
    (["now ([vdso])"], ""),
], ids=["program", "library", "neither"])
def test_the_first_mapping_is_the_likeliest_program(tmp_path, frames, first):
    convert(perf_text(("app 1", *frames)), "-o", tmp_path / "a.pb.gz")
    assert re.search(r"^1: \S+ (\S*) ", raw_pprof(tmp_path / "a.pb.gz"), re.MULTILINE)[1] == first


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    return b"".join(varint(key << 3) + varint(value) if isinstance(value, int)
                    else varint(key << 3 | 2) + varint(len(value)) + value for key, value in fields)


def test_build_ids_and_addresses_survive(tmp_path):
    strings = [b"", b"samples", b"count", b"/bin/app", b"00ff17", b"[vdso]", b"work", b"now"]
    (tmp_path / "in.pb").write_bytes(message(
        (1, message((1, 1), (2, 2))),
        (3, message((1, 1), (2, 0x401000), (3, 0x403000), (4, 0x1000), (5, 3), (6, 4))),
        (3, message((1, 2), (2, 0x700), (3, 0x900), (5, 5))),
        (5, message((1, 1), (2, 6))), (5, message((1, 2), (2, 7))),
        *[(4, message((1, number), (2, owner), (3, address), (4, message((1, owner)))))
          for number, owner, address in [(1, 1, 0x401010), (2, 1, 0x401020), (3, 2, 0x810)]],
        *[(2, message((1, number), (2, number))) for number in (1, 2, 3)],
        *[(6, text) for text in strings]))
    dowse("convert", "in.pb", "-o", "a.pb.gz", "-o", "a.folded", cwd=tmp_path)
    dowse("convert", "a.pb.gz", "-o", "b.pb.gz", cwd=tmp_path)
    dowse("convert", "a.pb.gz", "-o", "vdso.pb.gz", "--focus", "now", cwd=tmp_path)

    assert (tmp_path / "a.folded").read_text() == "now 3\nwork 3\n"
    assert len({gzip.decompress((tmp_path / name).read_bytes()) for name in ("a.pb.gz", "b.pb.gz")}) == 1
    raw = raw_pprof(tmp_path / "a.pb.gz")
    assert "1: 0x401000/0x403000/0x1000 /bin/app 00ff17" in raw
    assert "0x401010 M=1 work" in raw and "0x401020 M=1 work" in raw and "0x810 M=2 now" in raw
    assert b"/bin/app" in gzip.decompress((tmp_path / "vdso.pb.gz").read_bytes())

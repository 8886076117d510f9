"""The options that choose and trim stacks, on the tools' text reports and in their profiles."""
import json
import re

import pytest
from support import FIXTURES, dowse, needs_bpf

PROGRAM = FIXTURES / "tool-stacks"


def report(*arguments, **options):
    """Each block's first line, and its frames from the leaf, without modules or offsets."""
    blocks = re.findall(r"(?m)^(\S.*)\n((?:\n?    \S.*\n)+)", dowse(*arguments, "--", PROGRAM, **options).stdout)
    return [(title, re.sub(r"\S+`|\+0x\w+|(?m:^ +)", "", frames).split("\n")[:-1]) for title, frames in blocks]


def sizes(*arguments):
    return [tuple(map(int, re.findall(r"\d+", title))) for title, _ in report("allocs", *arguments)]


@needs_bpf
@pytest.mark.parametrize("leaks", [[], ["--leaks"]], ids=["all", "leaks"])
class TestAllocs:
    def test_top_counts_what_the_filters_leave(self, leaks):
        assert sizes(*leaks, "--top", "1") == [(900000, 1)]
        assert sizes(*leaks, "--top", "1", "--focus", "^descend") == [(3000, 1)]
        assert sizes(*leaks, "--top", "1", "--ignore", "^large$") == [(50000, 1)]

    def test_a_filter_sees_inlined_calls(self, leaks):
        assert sizes(*leaks, "--focus", "reserve") == [(50000, 1)]
        done = dowse("allocs", *leaks, "--focus", "reserve", "--no-inline", "--", PROGRAM)
        assert "--focus left no stacks" in done.stderr

    def test_trimmed_stacks_merge(self, leaks):
        assert sizes(*leaks, "--focus", "descend") == [(3000, 1), (2000, 1), (1000, 1)]
        [(title, frames)] = report("allocs", *leaks, "--focus", "descend", "--skip-after", "descend")
        assert title.startswith("6000 bytes in 3 ") and frames == ["malloc", "descend"]
        for _, frames in report("allocs", *leaks, "--focus", "descend", "--fold-recursion"):
            assert frames[:3] == ["malloc", "descend", "main"]

    def test_lines(self, leaks):
        [(_, frames)] = report("allocs", *leaks, "--lines", "--focus", "reserve")
        assert frames[1:3] == ["reserve [inlined] (stacks.c:13)", "medium (stacks.c:18)"]


@needs_bpf
def test_allocs_by_thread():
    found = report("allocs", "--tid", "--focus", "work")
    assert len({frames[-1] for _, frames in found if re.fullmatch(r"tool-stacks-\d+/\d+", frames[-1])}) == 2
    assert sizes("--focus", "^work$") == [(140, 2)]
    lines = dowse("allocs", "--tid", "--focus", "^work$", "--format=folded", "-o-", "--", PROGRAM).stdout.splitlines()
    assert [bool(re.fullmatch(r"tool-stacks-\d+/\d+;.*;work;malloc 70", line)) for line in lines] == [True] * 2


@needs_bpf
def test_panics_are_filtered_whole():
    crash = ["--", FIXTURES / "tool-subject", "crash"]
    assert dowse("panics", "--ignore", "crash", *crash, status=139).stdout.strip() == ""
    assert re.match(r"SIGSEGV in .*\n.*`crash\S* \(subject.c:\d+\)\n$",
                    dowse("panics", "--lines", "--skip-after", "crash", *crash, status=139).stdout)


@pytest.mark.parametrize("arguments, message", [
    (["allocs", "--reverse"], "--reverse is for a profile"),
    (["allocs", "--post-process", "cat"], "--post-process is for a profile"),
    (["offcpu", "--width", "9"], "--image-width is for a profile"),
    (["allocs", "--flamechart", "-o", "a.svg"], "without their times"),
    (["allocs", "--top", "3", "-o", "a.svg"], "--top is for the text report"),
    (["allocs", "--leaks", "--tid"], "cannot take --tid"),
    (["panics", "--no-threads"], "nothing to merge"),
    (["allocs", "--focus", "("], "not a regular expression"),
], ids=lambda value: value[1] if isinstance(value, list) else "")
def test_an_option_with_no_meaning_is_refused(tmp_path, arguments, message):
    assert message in dowse(*arguments, "--", "true", status=2, cwd=tmp_path).stderr


@needs_bpf
@pytest.mark.parametrize("probe, count", [
    ("pid$target:{}:descend:entry", 6),
    ("pid$target:{}:descend:entry/arg0 / 2 == 0/", 5),
    (" pid$target:{0}:large:entry , pid$target:{0}:medium:entry ", 2),
], ids=["path", "predicate", "list"])
def test_a_probe_is_read_as_d_reads_it(probe, count):
    lines = dowse("flame", "--probe", probe.format(PROGRAM), "--tid", "-o-", PROGRAM).stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in lines) == count
    assert all(re.match(r"tool-stacks-(\d+)/\1;_start;", line) and "_[k]" not in line for line in lines)


@needs_bpf
def test_a_script_tells_its_sampling_rate(tmp_path):
    dowse("-xoformat=speedscope", "-oa.json", "-oa.folded", "-c", "sh -c 'while :; do :; done'", "-n",
          "profile-500 /pid == $target/ { @[ustack()] = count(); exit(0); }", cwd=tmp_path)
    assert json.loads((tmp_path / "a.json").read_text())["profiles"][0]["periodNs"] == 2000000
    assert (tmp_path / "a.folded").read_text()

"""`dowse allocs --sample`, against what the programs do."""
import json
import math
import re
import subprocess
from collections import Counter
from contextlib import ExitStack

import pytest
from support import FIXTURES, dowse, needs_bpf
from tools.allocs_checks import allocs, by_function, check_operators, leaked
from tools.attaching import attach, start

LIVES = FIXTURES / "allocs-lives"
SITES = "first|second|third|fourth|fifth|grow"
# The size and number of each function's blocks in the job `periodic`.
PERIODIC = {"first": (1000, 4000), "second": (96, 4000), "grow": (3000, 4000), "fifth": (1000, 1000),
            "fourth": (1 << 20, 1)}
# Of each comparison. With fewer than 100 of them, this file fails by chance less than once in a billion runs.
RISK = 1e-11


def margin(size, count, interval):
    """Bernstein's bound on the error in the estimate of `count` blocks, each sampled by itself."""
    chance = -math.expm1(-max(size, 1) / interval)
    third = math.log(2 / RISK) / 3
    return 0 if chance == 1 else (third + math.sqrt(third ** 2 + 6 * third * count * chance * (1 - chance))) / chance


def check(found, truth, interval):
    """`found` has bytes and blocks."""
    assert set(found) <= set(truth)
    for name, (size, count) in truth.items():
        found_bytes, found_blocks = found.get(name, (0, 0))
        assert abs(found_blocks - count) <= margin(size, count, interval) + 0.5, name
        assert abs(found_bytes - size * count) <= size * margin(size, count, interval) + 0.5, name


def periodic(*flags):
    text = allocs("--sample", "4k", *flags, program="lives", job=["periodic"])
    assert "INCOMPLETE" not in text
    for title in re.findall(r"(?m)^.* from$", text):
        assert re.match(r"about .*\(estimated from \d+ samples?, one per 4096 bytes, \+/-\d+%\)", title)
    return text


def only(*names):
    return {name: PERIODIC[name] for name in names}


def samples_of_stacks(text):
    return sum(map(int, re.findall(r"estimated from (\d+) samples?, .* from\n", text)))


def last_line(text):
    return text.strip().splitlines()[-1]


@needs_bpf
class TestAPeriodicProgram:
    def test_all(self):
        text = periodic()
        check(by_function(text, SITES), PERIODIC, 4096)
        assert f"The stacks are estimated from {samples_of_stacks(text)} samples, one per 4096 bytes." in text
        exact = allocs(program="lives", job=["periodic"])
        assert text.split("The totals are exact.\n")[1] == exact[re.search(r"(?m)^.* in all,", exact).start():]

    def test_leaks(self):
        text = periodic("--leaks")
        check(by_function(text, SITES), only("fifth", "fourth"), 4096)
        total = re.match(r"about (\d+) bytes in \d+ blocks are not freed \(estimated from (\d+) ", last_line(text))
        rows = [int(number) for number in re.findall(r"(?m)^about (\d+) bytes .* from$", text)]
        assert abs(int(total[1]) - sum(rows)) <= len(rows) and int(total[2]) == samples_of_stacks(text)

    def test_no_sample_does_not_pass_for_no_leak(self):
        total = last_line(allocs("--sample", "1g", "--leaks", program="lives", job=["periodic"]))
        assert ("from 0 samples" in total) == (f"up to {3 << 30} bytes can go unseen" in total) == ("+/-" not in total)

    def test_the_peak_itself_is_exact(self):
        text = periodic("--peak")
        check(by_function(text, SITES), only("grow", "fifth", "fourth"), 4096)
        exact = allocs("--peak", program="lives", job=["periodic"])
        assert last_line(text).split(",")[0] == last_line(exact).split(",")[0]

    def test_temporary(self):
        text = periodic("--temporary")
        check({name: pair[::-1] for name, pair in by_function(text, SITES).items()}, only("first", "second"), 4096)
        assert re.match(r"about \d+ of 13002 allocations are temporary, with about \d+ bytes \(estim", last_line(text))

    @pytest.mark.parametrize("flags", [[], ["--temporary", "--skip-after=main"]])
    def test_a_profile_says_that_it_is_an_estimate(self, flags):
        lines = dowse("allocs", "--sample=4k", *flags, "--format=folded", "-o-", "--", LIVES, "periodic").stdout
        weights = Counter()
        for line in lines.splitlines():
            stack, weight = line.rsplit(" ", 1)
            frames = stack.split(";")
            assert re.fullmatch(r"\[estimated from \d+ samples, one per 4096 bytes\]", frames.pop(-1 if flags else 0))
            weights[frames[-2]] += int(weight)
        for name, (size, count) in (only("first", "second") if flags else PERIODIC).items():
            unit = 1 if flags else size
            assert abs(weights[name] - unit * count) <= unit * margin(size, count, 4096) + 1


@needs_bpf
@pytest.mark.guest
def test_tiny_and_empty_blocks():
    text = allocs("--sample", "3", "--leaks", program="lives", job=["tiny"])
    check(by_function(text, SITES), {"first": (0, 4000), "second": (1, 4000), "third": (5, 4000)}, 3)


@needs_bpf
def test_the_script_works_out_the_chance_that_the_report_divides_by(tmp_path):
    fractions = [1e-9, 1e-4, 0.01, 0.5, 1, 2.5, 4, 9, 15.999]
    prints = "".join(f'printf("%d\\n", per_interval[{int(x * 2 ** 30)}]);' for x in fractions)
    (tmp_path / "tool.d").write_text(dowse("allocs", "--sample", "1g", "--show").stdout + f"BEGIN {{ {prints} }}")
    found = dowse("-s", tmp_path / "tool.d", "-c", f"{LIVES} nothing").stdout.split()[:len(fractions)]
    assert [int(word) / 2 ** 30 for word in found] == pytest.approx([-math.expm1(-x) / x for x in fractions], rel=2e-6)


@needs_bpf
class TestBlocksOfManyIntervalsAreAllSampled:
    def test_operators(self):
        check_operators("cxx", "jemalloc", "--sample=1")

    def test_wrappers_and_handlers(self):
        text = allocs("--leaks", "--sample=1", program="own")
        assert by_function(text, r"case_\w+|with_header|in_signal|interrupted|in_handler|retried") == {
            **leaked("own"), "with_header": (216, 1), "in_signal": (33, 1), "interrupted": (300, 1),
            "in_handler": (44, 1), "retried": (400, 1)}

    def test_children(self):
        text = allocs("--leaks", "--sample=1k", "--children", program="lives", job=["family"])
        assert by_function(text, SITES) == {"first": (100000, 1), "second": (200000, 1), "third": (150000, 1)}

    def test_threads(self):
        text = allocs("--sample=1", "--tid", "--focus=first", program="lives", job=["crowd"])
        names = re.findall(r"(?m)^about 50000 bytes in 500 allocations .*\n(?:    .*\n)*    (allocs-lives-\S+)$", text)
        assert len(set(names)) == 4

    def test_attached_in_json(self):
        with ExitStack() as stack:
            target = start(stack, LIVES, "third", "wait", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert target.stdout.readline() == "ready\n"
            tracer = attach(stack, target, "allocs", "--leaks", "--sample=1k", "-xoformat=json")
            target.stdin.close()
            probes = json.load(tracer.stdout)["dtrace"]["probes"]
        row, total = [item["message"] for probe in probes for item in probe["output"] if "message" in item]
        for message in row, total:
            assert re.match(r"about 150000 bytes in 1 blocks .*estimated from 1 sample, one per 1024 bytes", message)


@pytest.mark.parametrize("size", ["0", "2g", "many", "-1"])
def test_a_bad_interval(size):
    assert "expected a size from 1 to 1g" in dowse("allocs", f"--sample={size}", "--", "true", status=2).stderr

"""`dowse allocs` on programs whose every block is known."""
import json
import re
import subprocess
from collections import Counter
from contextlib import ExitStack

import pytest
from support import FIXTURES, dowse, needs_bpf
from tools.allocs_checks import (allocs, by_function, check_each_call_counts_once, check_leaks, check_operators,
                                 check_rust, leaked)
from tools.attaching import attach, start

LIVES = FIXTURES / "allocs-lives"
SITES = "first|second|third|fourth"


def folded(*arguments, job):
    result = dowse("allocs", *arguments, "--format=folded", "-o-", "--", LIVES, *job)
    weights = Counter()
    for stack, weight in (line.rsplit(" ", 1) for line in result.stdout.splitlines()):
        if found := re.search(rf";({SITES});malloc$", stack):
            weights[found[1]] += int(weight)
    return weights


@needs_bpf
class TestAllocators:
    """tests/slow has the other combinations."""

    @pytest.mark.parametrize("program", [pytest.param("glibc", marks=pytest.mark.guest), "musl", "musl-static",
                                         "jemalloc", "jemalloc-static", "tcmalloc-static", "mimalloc-preloaded"])
    def test_leaks(self, program):
        check_leaks(program)

    @pytest.mark.parametrize("program", ["glibc-static", "jemalloc-preloaded"])
    def test_each_call_counts_once(self, program):
        check_each_call_counts_once(program)

    @pytest.mark.parametrize("program, preload", [("cxx", None), ("cxx", "jemalloc"), ("cxx-tcmalloc-static", None)])
    def test_operators(self, program, preload):
        check_operators(program, preload)

    @pytest.mark.parametrize("variant", ["debian-arena", "newer-wrapper", "newer-jemalloc", "newer-buffer-lto"])
    def test_rust(self, variant):
        check_rust(variant)


@needs_bpf
def test_prefixes_wrappers_and_handlers():
    text = allocs("--leaks", program="own")
    assert by_function(text, r"case_\w+|with_header|in_signal|interrupted|in_handler|retried|from_pool") == {
        **leaked("own"), "with_header": (216, 1), "in_signal": (33, 1), "interrupted": (300, 1),
        "in_handler": (44, 1), "retried": (400, 1), "from_pool": (50000, 1)}
    assert "INCOMPLETE" not in text


@needs_bpf
class TestWhatCannotBeSeen:
    @pytest.mark.parametrize("program, words", [
        ("jemalloc-stripped", "has jemalloc in it, without the symbols"),
        ("glibc-static-stripped", "has no symbols and is linked statically"),
        ("rust-newer-arena", "has a Rust allocator of its own"),
        ("rust-newer-hybrid", "has a Rust allocator of its own"),
        ("rust-newer-arena-lto", "has a Rust allocator of its own"),
        ("rust-newer-hybrid-lto", "has room for a pool"),
        ("inlined-pool", "has an operator new of its own"),
        ("inlined-pool-debug", "has an operator new of its own"),
        ("inlined-pool-stripped", "has an operator new of its own")])
    def test_a_hidden_allocator_is_named(self, program, words):
        assert re.search(f"(?m)^INCOMPLETE.*allocs-{program} {words}", allocs(program=program))

    @pytest.mark.parametrize("library, is_hidden", [("inlined-pool", True), ("rust-hybrid", True),
                                                    ("rust-default", False)])
    def test_so_is_one_in_a_library(self, library, is_hidden):
        text = allocs("-x", f"setenv=LD_PRELOAD={FIXTURES}/allocs-{library}.so", program="lives", job=["third"])
        assert re.findall(r"(?m)^INCOMPLETE.*?: (\S+)", text) == [f"allocs-{library}.so"] * is_hidden

    def test_one_call_that_is_not_inlined_shows_where_a_new_gets_its_memory(self):
        assert re.search("(?m)^INCOMPLETE.*operator new", allocs(program="inlined-pool", job=["call"]))
        text = allocs(program="inlined-malloc", job=["call"])
        assert by_function(text, "inlined|main") == {"inlined": (40000, 1000), "main": (8, 1)}
        assert "INCOMPLETE" not in text

    def test_a_profile_is_marked_after_an_exec(self):
        result = dowse("allocs", "--format=folded", "-o-", "--", "env", FIXTURES / "allocs-jemalloc-stripped")
        assert re.match("INCOMPLETE.*jemalloc", result.stdout.lstrip("["))

    def test_unseen_frees_and_mappings(self):
        text = allocs("--leaks", program="own", job=["unseen"])
        assert by_function(text, "unseen") == {"unseen": (10, 1)}
        assert re.search("INCOMPLETE.*: 2 blocks were freed", text)
        assert re.search(f"INCOMPLETE.*: {8 << 20} bytes were mapped", text)

    @pytest.mark.parametrize("command", [[FIXTURES / "allocs-lives-jemalloc"],
                                         ["env", "LD_PRELOAD=libjemalloc.so.2", LIVES]], ids=["tables", "variables"])
    def test_what_a_watched_allocator_maps_to_start_is_no_sign(self, command):
        text = dowse("allocs", "--", *command, "third").stdout
        assert by_function(text, SITES) == {"third": (150000, 1)} and "INCOMPLETE" not in text

    @pytest.mark.parametrize("flags", [[], ["--peak"]])
    def test_seeing_nothing_is_not_a_clean_result(self, flags):
        text = allocs(*flags, program="lives", job=["nothing"])
        assert text.startswith("No allocation was seen.") and "0 bytes" not in text


@needs_bpf
class TestAttached:
    @staticmethod
    def report(job, *flags):
        with ExitStack() as stack:
            target = start(stack, LIVES, job, "wait", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert target.stdout.readline() == "ready\n"
            tracer = attach(stack, target, "allocs", *flags)
            target.stdin.close()
            return tracer.stdout.read()

    def test_all_is_seen_once_it_says_that_it_traces(self):
        text = self.report("family")
        assert "100000 bytes in 1 allocations in all" in text and "INCOMPLETE" not in text
        assert "2 child processes were started, and are not counted without --children" in text

    def test_children_that_start_before_their_probes_are_marked(self):
        assert re.search("(?m)^INCOMPLETE.*new children", self.report("family", "--children"))

    def test_an_exec_that_keeps_the_allocator_loses_nothing(self):
        text = self.report("exec", "--leaks")
        assert "150000 bytes in 1 blocks are not freed" in text and "INCOMPLETE" not in text


@needs_bpf
class TestLives:
    def test_one_call_site_is_one_stack(self):
        text = allocs(program="lives", job=["many", 3000])
        assert re.findall(r"(?m)^(\d+) bytes in (\d+) allocations", text) == [
            ("48000", "3000"), ("24000", "1"), ("72000", "3001")]
        assert re.search(r"(?m)^ +16 \|@+ +3000 ", text)

    def test_many_live_blocks(self):
        text = allocs("--leaks", program="lives", job=["many", 20000])
        assert re.findall(r"(?m)^\d.*", text) == ["16 bytes in 1 blocks from", "16 bytes in 1 blocks are not freed"]

    def test_threads_free_each_others_blocks(self):
        text = allocs("--leaks", program="lives", job=["threads"])
        assert by_function(text, "trade") == {"trade": (5000, 1)} and "INCOMPLETE" not in text

    def test_exec_frees_everything(self):
        assert folded("--leaks", job=["exec"]) == {"third": 150000}

    @pytest.mark.parametrize("flag", ["--children", "-xfollowchildren"])
    def test_children(self, flag):
        text = allocs("--leaks", flag, program="lives", job=["family"])
        assert "INCOMPLETE" not in text and "not counted" not in text
        assert by_function(text, SITES) == {"first": (100000, 1), "second": (200000, 1), "third": (150000, 1)}
        assert "450000 bytes in 3 blocks are not freed" in text

    @pytest.mark.guest
    def test_peak(self):
        result = dowse("allocs", "--peak", "--", LIVES, "peak")
        assert by_function(result.stdout, f"{SITES}|main") == {"first": (200000, 2), "second": (700000, 1)}
        when = re.search(r"900000 bytes in 3 blocks were live at the peak, (\d+) ms after", result.stdout)
        assert int(when[1]) >= int(result.stderr) - 1

    @pytest.mark.parametrize("variant, size", [("newer", 300000), ("newer-wrapper-debug", 400000)])
    def test_a_realloc_that_copies_has_both_blocks(self, variant, size):
        text = allocs("--peak", program=f"rust-{variant}")
        assert by_function(text, "grow")["grow"][0] == size and "INCOMPLETE" not in text

    def test_the_peak_of_several_threads(self):
        assert folded("--peak", job=["crowd"]) == {"first": 200000}

    def test_exits_and_execs_lower_the_level(self):
        assert folded("--peak", "--children", job=["family"]) == {"first": 100000, "second": 200000}

    def test_temporary(self):
        text = allocs("--temporary", program="lives", job=["temporary"])
        assert by_function(text, f"{SITES}|main") == {"first": (105, 1050), "fourth": (1, 40)}
        assert "106 of 111 allocations are temporary, with 1090 bytes" in text
        assert folded("--temporary", job=["temporary"]) == {"first": 105, "fourth": 1}

    def test_a_profile_of_all_that_was_allocated(self):
        assert folded(job=["many", 10]) == {"first": 160, "second": 80}

    @pytest.mark.parametrize("flag, words", [("--leaks", ": 150000 bytes in 1 blocks from"),
                                             ("--peak", ": 150000 bytes in 1 blocks from"),
                                             ("--temporary", "0 of 1 allocations are temporary")])
    def test_the_shown_script_runs_as_it_is(self, flag, words, tmp_path):
        (tmp_path / "tool.d").write_text(dowse("allocs", flag, "--show").stdout)
        assert words in dowse("-s", tmp_path / "tool.d", "-c", f"{LIVES} third").stdout

    def test_json(self):
        probes = json.loads(allocs("--leaks", "-xoformat=json", program="lives", job=["third"]))["dtrace"]["probes"]
        messages = [item["message"] for probe in probes for item in probe["output"] if "message" in item]
        assert messages[-1] == "150000 bytes in 1 blocks are not freed\n"


@pytest.mark.parametrize("flags, message", [(["--peak", "--leaks"], "cannot be combined"),
                                            (["--peak", "--tid"], "cannot take --tid")])
def test_usage_errors(flags, message):
    assert message in dowse("allocs", *flags, "--", "true", status=2).stderr


@needs_bpf
def test_a_module_can_be_left_out():
    def modules(field):
        rows = dowse("-ln", f"pid$target:{field}:*alloc:entry", "-c", str(FIXTURES / "allocs-jemalloc")).stdout
        return set(re.findall(r" (libc|libjemalloc)\.so", rows))

    assert (modules(""), modules("!libc")) == ({"libc", "libjemalloc"}, {"libjemalloc"})

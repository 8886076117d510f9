"""`dowse allocs` on programs whose every block is known."""
import json
import re
from collections import Counter

import pytest
from support import FIXTURES, dowse, needs_bpf, run

LIVES = FIXTURES / "allocs-lives"
PRELOADS = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4", "mimalloc": "libmimalloc.so.2"}
SITES = "first|second|third|fourth"


def allocs(*arguments, program, preload=None, job=()):
    setting = ["-x", f"setenv=LD_PRELOAD={PRELOADS[preload]}"] if preload else []
    text = dowse("allocs", "--top", "1000", *arguments, *setting, "--", FIXTURES / f"allocs-{program}", *job).stdout
    assert "[truncated]" not in text
    return text


def by_function(text, names):
    """The two numbers of each stack, added up under its innermost function that is one of `names`."""
    first, second = Counter(), Counter()
    for one, other, frames in re.findall(r"(?m)^(\d+) \D+ (\d+) .* from\n((?:    .*\n)+)", text):
        if found := re.search(rf"[`:]({names})(\.cold)?\+", frames):
            first[found[1]] += int(one)
            second[found[1]] += int(other)
    return {name: (first[name], second[name]) for name in second}


def cases(program):
    """From each CASE of a program to the size of its blocks."""
    symbols = run("nm", "-C", FIXTURES / f"allocs-{program}", status=0).stdout
    found = {name: int(size) for name, size in re.findall(r"\b(case_\w+_(\d+))\b", symbols)}
    assert len(found) >= 4
    return found


def leaked(program):
    return {name: (size, 1) for name, size in cases(program).items()}


def allocated(program):
    calls = {name: 6 if "_twice_" in name else 3 for name in cases(program)}
    return {name: (size * calls[name], calls[name]) for name, size in cases(program).items()}


def refused(text):
    return int(re.search(r"(?m)^(\d+) requests were refused", text)[1])


def folded(*arguments, job):
    result = dowse("allocs", *arguments, "--format=folded", "-o-", "--", LIVES, *job)
    weights = Counter()
    for stack, weight in (line.rsplit(" ", 1) for line in result.stdout.splitlines()):
        if found := re.search(rf";({SITES});malloc$", stack):
            weights[found[1]] += int(weight)
    return weights


@needs_bpf
class TestAllocators:
    PROGRAMS = [pytest.param("glibc", marks=pytest.mark.guest), "glibc-static", "musl", "musl-static", "jemalloc",
                "jemalloc-static", "jemalloc-preloaded", "tcmalloc", "tcmalloc-static", "tcmalloc-preloaded",
                "mimalloc", "mimalloc-preloaded"]

    @staticmethod
    def report(program, *arguments):
        preload = program.split("-")[0] if program.endswith("-preloaded") else None
        text = allocs(*arguments, program=program, preload=preload)
        assert "INCOMPLETE" not in text and refused(text) == 5
        return text

    @pytest.mark.parametrize("program", PROGRAMS)
    def test_leaks(self, program):
        assert by_function(self.report(program, "--leaks"), r"case_\w+|resize|refuse|empty") == {
            **leaked(program), "resize": (701000, 2), "empty": (0, 4)}

    @pytest.mark.parametrize("program", ["glibc", "musl", "jemalloc", "tcmalloc", "mimalloc"])
    def test_each_call_counts_once(self, program):
        assert by_function(self.report(program), r"case_\w+|refuse") == allocated(program)


# Three news fail. The one that has a handler is refused again after it, by a call that tcmalloc does not make.
REFUSALS = {("cxx", None): 4, ("cxx-static", None): 4, ("cxx", "jemalloc"): 4, ("cxx-jemalloc-static", None): 4,
            ("cxx", "tcmalloc"): 3, ("cxx-tcmalloc-static", None): 3, ("cxx", "mimalloc"): 1}


@needs_bpf
@pytest.mark.parametrize("program, preload", REFUSALS)
def test_operators(program, preload):
    throws = preload != "mimalloc"
    text = allocs("--leaks", program=program, preload=preload, job=["throw"] * throws)
    after = {"after_throw": (187, 2), "in_handler": (77, 1)} if throws else {}
    assert by_function(text, r"case_\w+|after_throw|in_handler|fail") == {**leaked(program), **after}
    assert "INCOMPLETE" not in text and refused(text) == REFUSALS[program, preload]


@needs_bpf
def test_prefixes_wrappers_and_handlers():
    text = allocs("--leaks", program="own")
    assert by_function(text, r"case_\w+|with_header|in_signal|interrupted|in_handler|retried|from_pool") == {
        **leaked("own"), "with_header": (216, 1), "in_signal": (33, 1), "interrupted": (300, 1),
        "in_handler": (44, 1), "retried": (400, 1), "from_pool": (50000, 1)}
    assert "INCOMPLETE" not in text


@needs_bpf
@pytest.mark.parametrize("program", ["debian", "debian-wrapper", "debian-arena", "newer", "newer-wrapper", "newer-lto",
                                     "newer-arena-debug"])
def test_rust(program):
    program = f"rust-{program}"
    text = allocs("--leaks", program=program)
    assert by_function(text, r"case_\w+") == leaked(program)
    # What is in a program cannot show that nothing was inlined.
    assert ("INCOMPLETE" in text) == (program == "rust-newer-arena-debug")


@needs_bpf
class TestWhatCannotBeSeen:
    @pytest.mark.parametrize("program, words", [
        ("jemalloc-stripped", "has jemalloc in it, without the symbols"),
        ("rust-newer-arena", "has a Rust allocator of its own"),
        ("rust-newer-arena-lto", "has a Rust allocator of its own")])
    def test_a_hidden_allocator_is_named(self, program, words):
        assert re.search(f"(?m)^INCOMPLETE.*allocs-{program} {words}", allocs(program=program))

    def test_a_profile_is_marked_after_an_exec(self):
        result = dowse("allocs", "--format=folded", "-o-", "--", "env", FIXTURES / "allocs-jemalloc-stripped")
        assert re.match("INCOMPLETE.*jemalloc", result.stdout.lstrip("["))

    def test_unseen_frees_and_mappings(self):
        text = allocs("--leaks", program="own", job=["unseen"])
        assert by_function(text, "unseen") == {"unseen": (10, 1)}
        assert re.search("INCOMPLETE.*: 2 blocks were freed", text)
        assert re.search(f"INCOMPLETE.*: {8 << 20} bytes were mapped", text)

    @pytest.mark.parametrize("flags", [[], ["--peak"]])
    def test_seeing_nothing_is_not_a_clean_result(self, flags):
        text = allocs(*flags, program="lives", job=["nothing"])
        assert text.startswith("No allocation was seen.") and "0 bytes" not in text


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

    def test_children(self):
        text = allocs("--leaks", "--children", program="lives", job=["family"])
        assert by_function(text, SITES) == {"first": (100000, 1), "second": (200000, 1), "third": (150000, 1)}
        assert "450000 bytes in 3 blocks are not freed" in text

    @pytest.mark.guest
    def test_peak(self):
        result = dowse("allocs", "--peak", "--", LIVES, "peak")
        assert by_function(result.stdout, f"{SITES}|main") == {"first": (200000, 2), "second": (700000, 1)}
        when = re.search(r"900000 bytes in 3 blocks were live at the peak, (\d+) ms after", result.stdout)
        assert int(when[1]) >= int(result.stderr) - 1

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

"""Reading the reports of `dowse allocs`, and what they must say of the programs in allocs/."""
import re
from collections import Counter

from support import FIXTURES, dowse

PRELOADS = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4", "mimalloc": "libmimalloc.so.2"}


def allocs(*arguments, program, preload=None, job=()):
    setting = ["-x", f"setenv=LD_PRELOAD={PRELOADS[preload]}"] if preload else []
    text = dowse("allocs", "--top", "1000", *arguments, *setting, "--", FIXTURES / f"allocs-{program}", *job).stdout
    assert "[truncated]" not in text
    return text


def by_function(text, names):
    """The two numbers of each stack, added up under its innermost function that is one of `names`."""
    first, second = Counter(), Counter()
    for one, other, frames in re.findall(r"(?m)^(?:about )?(\d+) \D+ (\d+) .* from\n((?:    .*\n)+)", text):
        if found := re.search(rf"[`:]({names})(\.cold)?\+", frames):
            first[found[1]] += int(one)
            second[found[1]] += int(other)
    return {name: (first[name], second[name]) for name in second}


def cases(program):
    """From each CASE of a program to the size of its blocks."""
    symbols = re.findall(r"(\d*)(case_[a-z_]+_\d+)", (FIXTURES / f"allocs-{program}").read_text("latin-1"))
    # A mangled name has its length before it, and may have digits after it.
    names = {name[:int(length or len(name))] for length, name in symbols}
    found = {name: int(name.rsplit("_", 1)[1]) for name in names}
    assert len(found) >= 4
    return found


def leaked(program):
    return {name: (size, 1) for name, size in cases(program).items()}


def allocated(program):
    calls = {name: 6 if "_twice_" in name else 3 for name in cases(program)}
    return {name: (size * calls[name], calls[name]) for name, size in cases(program).items()}


def refused(text):
    return int(re.search(r"(?m)^(\d+) requests were refused", text)[1])


def report_of_functions(program, *arguments):
    preload = program.split("-")[0] if program.endswith("-preloaded") else None
    text = allocs(*arguments, program=program, preload=preload)
    assert "INCOMPLETE" not in text and refused(text) == 5
    return text


def check_leaks(program):
    found = by_function(report_of_functions(program, "--leaks"), r"case_\w+|resize|refuse|empty")
    assert found == {**leaked(program), "resize": (701000, 2), "empty": (0, 4)}


def check_each_call_counts_once(program):
    assert by_function(report_of_functions(program), r"case_\w+|refuse") == allocated(program)


def check_operators(program, preload, *arguments):
    throws = preload != "mimalloc"
    text = allocs("--leaks", *arguments, program=program, preload=preload, job=["throw"] * throws)
    after = {"after_throw": (187, 2), "in_handler": (77, 1)} if throws else {}
    assert by_function(text, r"case_\w+|after_throw|in_handler|fail") == {**leaked(program), **after}
    # Three news fail. The one that has a handler is refused again after it, in a call that tcmalloc does not make.
    refusals = 3 if "tcmalloc" in (preload or program) else 4 if throws else 1
    assert "INCOMPLETE" not in text and refused(text) == refusals


def check_rust(variant):
    program = f"rust-{variant}"
    text = allocs("--leaks", program=program)
    assert by_function(text, r"case_\w+") == leaked(program)
    assert by_function(allocs(program=program), r"case_\w+") == allocated(program)
    assert "INCOMPLETE" not in text

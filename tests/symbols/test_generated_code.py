"""Generated code that is replaced while it is sampled."""
import collections
import os
import re

import pytest
from naming import HERE
from support import dowse, needs_bpf, run

SAMPLERS = [pytest.param("bpf", marks=needs_bpf), pytest.param("perf", marks=needs_bpf), "ptrace"]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_code_has_the_name_of_its_time_or_is_marked(tmp_path, sampler):
    program, profile = tmp_path / "replacer", tmp_path / "profile.folded"
    run("gcc", "-O0", HERE / "replacer.c", "-o", program, status=0)
    result = dowse("flame", "--sampler", sampler, "-o", profile, "--", program, "600", "300", status=0)
    os.unlink(result.stdout.splitlines()[0])
    sure = collections.Counter()
    for name, work, count in re.findall(r";([^;]+)_\[j\];(\w+)_work\b.* (\d+)$", profile.read_text(), re.MULTILINE):
        assert name in (work, "first [unsure]", "later [unsure]")
        sure[name] += int(count)
    assert sure["first"] and sure["later"]


@needs_bpf
@pytest.mark.parametrize("names, shown", [("300 300", "later [unsure]"), ("300", "first")])
def test_d_marks_a_name_that_has_replaced_another(tmp_path, names, shown):
    program = tmp_path / "replacer"
    run("gcc", "-O0", HERE / "replacer.c", "-o", program, status=0)
    result = dowse("-qn", "profile-199 /pid == $target/ { @[ustack()] = count(); }", "-c", f"{program} {names}")
    os.unlink(result.stdout.splitlines()[0])
    assert set(re.findall(r"_work\+0x\w+\n +(.*)\+0x", result.stdout)) == {shown}

"""The table that `dowse flame` ends with is the head of `--format top`."""
import re

import pytest
from support import FIXTURES, dowse, needs_bpf

BUSY = FIXTURES / "flame-busy"


def rows(text):
    return [line.split() for line in text.splitlines() if re.match(r" *\d.*% .*% ", line)]


def test_an_inlined_function_is_named(tmp_path):
    closing = rows(dowse("flame", "-o", "a.folded", "-o", "a.pb.gz", BUSY, "first", cwd=tmp_path).stderr)
    assert closing[0][4] == "add_up"
    for name in ("a.folded", "a.pb.gz"):
        assert rows(dowse("convert", name, "--format", "top", cwd=tmp_path).stdout)[:len(closing)] == closing


@needs_bpf
@pytest.mark.parametrize("mode", ["--off-cpu", "--wall"])
def test_a_wait_belongs_to_the_function_that_waited(tmp_path, mode):
    closing = rows(dowse("flame", mode, "-o", "a.pb.gz", "-o", "a.json", "-o", "a.dowse", "sleep", "0.5",
                         cwd=tmp_path).stderr)
    assert "nanosleep" in closing[0][-1]
    assert not any("[kernel]" in row for row in closing)
    for name in ("a.pb.gz", "a.json", "a.dowse"):
        assert rows(dowse("convert", name, "--format", "top", cwd=tmp_path).stdout)[0] == closing[0]

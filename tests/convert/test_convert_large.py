"""Inputs and outputs of many blocks, on which two threads work."""
import gzip
import random
from collections import Counter

import pytest

from converting import convert, fold, refusal
from support import DOWSE, run

HEADER = "app 1 1.5: 1 cycles:\n"


def frame(name, module="/bin/app"):
    return f"\t{0x1234:16x} {name}+0x10 ({module})\n"


USUAL = (HEADER + frame("f") + frame("main") + "\n") * 40000
USUAL_LINES = USUAL.count("\n")


@pytest.fixture(scope="module")
def stacks():
    """Many are the start of another, and some names differ only in the middle."""
    chance = random.Random(1)
    names = ["a", "ab", *(f"{'x' * size}{middle}{'y' * size}" for size in (7, 8, 30) for middle in "01")]
    return Counter(tuple(chance.choices(names, k=chance.randint(1, 12))) for _ in range(20000))


@pytest.fixture(scope="module")
def text(stacks):
    return "".join(HEADER + "".join(map(frame, reversed(stack))) + "\n" for stack in stacks.elements())


def test_every_stack_is_written_in_order(stacks, text, tmp_path):
    expected = "".join(f"app;{';'.join(stack)} {count}\n" for stack, count in sorted(stacks.items()))
    assert len(expected) > 2 << 20
    assert convert(text, "-o", "-", "-o", tmp_path / "a.folded.gz").stdout == expected
    assert gzip.decompress((tmp_path / "a.folded.gz").read_bytes()).decode() == expected


def test_failure_to_write_a_late_block(text, tmp_path):
    (tmp_path / "perf.txt").write_text(text)
    done = run("prlimit", f"--fsize={1 << 20}", DOWSE, "convert", tmp_path / "perf.txt", "-o", tmp_path / "a.folded",
               status=1)
    assert "File too large" in done.stderr
    assert not (tmp_path / "a.folded").exists()


def test_late_bad_line_has_its_number():
    done = convert(USUAL + HEADER + frame("f") + "\twhat is this\n" + frame("main") + "\n" + USUAL)
    assert f"line {USUAL_LINES + 3}: skipped a line that is neither" in done.stderr
    assert done.stdout == "app;main;f 80001\n"


def test_late_errors_have_their_numbers():
    deep = USUAL + HEADER + frame("f") * 70000 + "\n" + USUAL
    assert f"line {USUAL_LINES + 1 + 65537}: a stack is deeper than the limit" in refusal(deep)
    assert f"line {USUAL_LINES + 1}: the line is longer than the limit" in refusal(USUAL + "x" * (17 << 20))


def test_more_kinds_of_line_than_are_remembered():
    """Generated code has a module for each process."""
    names = [f"f{depth}" for depth in range(10)]
    text = "".join(HEADER + "".join(frame(name, f"/tmp/perf-{pid}.map") for name in reversed(names)) + frame("main")
                   for pid in range(30000))
    assert fold(text) == {f"app;main;{';'.join(f'{name}_[j]' for name in names)}": 30000}

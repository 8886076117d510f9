"""`dowse io`, against programs that know what they moved."""
import re

import pytest
from support import FIXTURES, dowse, needs_bpf


@needs_bpf
@pytest.mark.guest
def test_io(tmp_path):
    result = dowse("io", "--", FIXTURES / "tool-subject", "io", cwd=tmp_path)
    rows = [line.split(maxsplit=7) for line in result.stdout.splitlines()[1:]]
    port = result.stderr.strip()
    found = {(row[6], re.sub(rf":(?!{port}\b)\d+", ":N", row[7])): tuple(map(int, row[:3])) for row in rows
             if not row[7].startswith("pipe:")}
    assert found == {
        ("write", f"{tmp_path}/data"): (5000, 5, 0),
        ("sync", f"{tmp_path}/data"): (0, 1, 0),
        ("read", f"{tmp_path}/data"): (107, 3, 1),
        ("write", f"TCP 127.0.0.1:N -> 127.0.0.1:{port}"): (12, 2, 0),
        ("read", f"TCP 127.0.0.1:{port} -> 127.0.0.1:N"): (12, 1, 0),
    }
    assert all(int(row[4]) <= int(row[5]) <= int(row[3]) for row in rows)


@needs_bpf
@pytest.mark.guest
def test_every_call_that_moves_bytes(tmp_path):
    result = dowse("io", "--cwd", tmp_path, "--", FIXTURES / "tool-movers")
    labels = {inode: label for label, inode in map(str.split, result.stderr.splitlines())}
    *lines, note = result.stdout.splitlines()[1:]
    found = {}
    for size, calls, errors, *_, operation, file in (line.split(maxsplit=7) for line in lines):
        name = labels.get(re.sub(r"\D", "", file)) or re.sub(r" \d.*", "", file.removeprefix(f"{tmp_path}/"))
        if not name.startswith("pipe:"):
            found[operation, name] = int(size), int(calls), int(errors)
    assert found == {
        ("write", "batch-sender"): (7000, 10, 0), ("read", "batch-receiver"): (7000, 20, 0),
        ("write", "cut-sender"): (4000, 4, 0), ("read", "cut-receiver"): (1 + 1000 + 10 + 10, 5, 0),
        ("write", "TCP"): (50, 1, 0), ("read", "TCP"): (20, 2, 0),
        ("write", "first-pipe"): (64, 1, 0), ("read", "first-pipe"): (64, 2, 0), ("write", "second-pipe"): (40, 1, 0),
        ("write", "one"): (11, 1, 0), ("read", "one"): (11, 1, 0),
        ("write", r"two\n"): (22, 1, 0), ("read", r"two\n"): (22, 1, 0),
        ("write", "message queue"): (23, 1, 0), ("read", "message queue"): (23, 1, 0),
        ("read", "memory of pid"): (17, 1, 0),
    }
    assert note == "The table leaves out what was moved by AIO. Calls seen: 1"

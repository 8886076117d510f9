"""Runs each command of docs/one-liners.md as it is written there."""
import os
import re

import pytest

from scenes import SCENES
from support import BUILD, ROOT, needs_bpf, run

ONE_LINERS = dict(re.findall(r"^# (.*)\n(dowse .*)", (ROOT / "docs/one-liners.md").read_text(), re.MULTILINE))

# What each must print. One that watches the whole system also names the scene that it is given to watch.
EXPECTED = {
    "System calls by name": (r"\bgetppid +1\n",),
    "System calls by process": (r"\bscenes +10\d\d\n", "calls"),
    "Time spent in each system call, in nanoseconds": (r"\bclock_nanosleep +\d{8,}\n",),
    "System calls that fail, with errno": (r"\bconnect +111 +1\n",),
    "The code that writes": (r"`write_many\S*\n(.*`.*\n)+.*`_start\S*\n +1000\n",),
    "Files opened, by process": (r"^scenes /no/such/file$", "calls"),
    "Sizes of reads, by process": (r"scenes *\n.*\n(.*\|.*\n)* +256 \|@+ +1 *\n", "files"),
    "Bytes written, by file": (r"/dev/null +500500\n",),
    "Sizes of disk requests, by process": (r"scenes *\n.*\n.*\n +4096 \|@+ +1\d *\n", "disk"),
    "Disk latency by device, in microseconds": (r"nvme0n1 *\n.*Distribution", "disk"),
    "New processes, with their arguments": (r"^\d+ again nothing two words$", "family"),
    "How long processes live, in milliseconds": (r"scenes *\n.*Distribution", "family"),
    "Who sends which signal to whom": (r"(scenes sent 10 to scenes\n){5}", "signals"),
    "Where a program uses the CPU": (r"scenes`scene_spin\S*\n(.*`.*\n)+.*`_start\S*\n +\d+\n",),
    "Where a program waits, in nanoseconds off the CPU": (r"`scene_naps\S*\n(.*`.*\n)+.*`_start\S*\n +\d{8,}\n",),
    "Who wakes whom": (r"\bscenes +rival +\d\d+\n", "rivals"),
    "The code that causes page faults": (r"`scene_faults\S*\n(.*`.*\n)+.*`_start\S*\n +64\n",),
    "Outgoing TCP connections": (r"(scenes 127\.0\.0\.1:\d+\n){2}", "tcp4"),
    "Bytes sent over TCP, by remote address": (r"127\.0\.0\.1 +500\n", "tcp4"),
    "Calls to the kernel's VFS functions": (r"\bvfs_write +10\d\d\n", "calls"),
}


def test_every_one_liner_is_checked():
    assert list(ONE_LINERS) == list(EXPECTED) and len(ONE_LINERS) == 20


@needs_bpf
@pytest.mark.parametrize("title", [
    pytest.param(title, marks=() if "$target" in command else pytest.mark.guest_only)
    for title, command in ONE_LINERS.items()])
def test_one_liner(title, tmp_path):
    expected, *scene = EXPECTED[title]
    (tmp_path / "program").symlink_to(SCENES)
    # The scene's end stands in for Ctrl-C.
    command = ONE_LINERS[title] + "".join(f" -c '{SCENES} {name}'" for name in scene)
    done = run("sh", "-c", command, status=0, cwd=tmp_path, env=os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}"})
    assert re.search(expected, done.stdout, re.MULTILINE), done.stdout
    assert "error" not in done.stderr and "drop" not in done.stderr

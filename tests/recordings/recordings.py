"""What the tests of recordings share. The layout here is read from docs/recordings.md, not from dowse's code."""
import os
import re
import struct
from pathlib import Path

import pytest
from support import CAP_PERFMON, FIXTURES, dowse, has_capability, needs_bpf

HERE = Path(__file__).parent
SUBJECT = FIXTURES / "recordings-subject"
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("DEBUGINFOD", "DOWSE_DEBUG"))}
PERF_ALLOWED = has_capability(CAP_PERFMON) or int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 2
SAMPLERS = [pytest.param("bpf", marks=needs_bpf),
            pytest.param("perf", marks=pytest.mark.skipif(not PERF_ALLOWED, reason="needs perf_event_paranoid <= 2")),
            "ptrace"]
FILE_HEADER, CHUNK_HEADER = struct.Struct("<8sI"), struct.Struct("<5I")


def chunk_ends(data):
    """The offset after each whole chunk."""
    ends, at = [], FILE_HEADER.size
    while at + CHUNK_HEADER.size <= len(data):
        at += CHUNK_HEADER.size + CHUNK_HEADER.unpack_from(data, at)[1]
        if at <= len(data):
            ends.append(at)
    return ends


def total(folded, pattern=""):
    return sum(int(line.split()[-1]) for line in folded.splitlines() if re.search(pattern, line))


def convert(*arguments, env=ENVIRONMENT, **options):
    return dowse("convert", *arguments, env=env, **options)

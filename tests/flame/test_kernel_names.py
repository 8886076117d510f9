"""The names of kernel frames, which the BPF sampler gets without the kernel's list."""
import re
from pathlib import Path

import pytest
from support import DOWSE, needs_bpf, run

pytestmark = needs_bpf
KALLSYMS_NEEDS_SYSLOG = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 1


def kernel_frames(*under):
    done = run(*under, DOWSE, "flame", "--sampler", "bpf", "--off-cpu", "-o", "-", "--", "sleep", "0.05", status=0)
    return set(re.findall(r";([^;]+)_\[k\]", done.stdout)), done.stderr


@pytest.mark.guest
def test_they_are_in_the_kernels_list():
    frames, _ = kernel_frames()
    listed = {line.split()[2] for line in Path("/proc/kallsyms").read_text().splitlines()}
    assert {"schedule", "do_nanosleep"} <= frames <= listed


@pytest.mark.skipif(not KALLSYMS_NEEDS_SYSLOG, reason="needs kernel.perf_event_paranoid above 1")
def test_what_the_list_hides_stays_hidden():
    frames, messages = kernel_frames("setpriv", "--bounding-set=-syslog")
    assert frames == {"[unknown]"} and "the kernel hides its addresses" in messages

"""Taking profiles, and judging their stacks frame by frame."""
import re
from collections import Counter
from pathlib import Path

import pytest

from support import IN_GUEST, dowse, has_capability, needs_bpf, CAP_PERFMON

TRUNCATED = "[truncated]"
# Debian's libc has no name for its static functions, unless its debug file is installed.
MAIN = "_start __libc_start_main ? main"
THREAD = "? ?"
LIBC = {"clock_gettime", "sigaction", "sigaltstack", "setitimer", "rand", "pthread_barrier_wait"}
# Under emulation a sample costs too much for the higher rate.
RATE, WORK_MS = (499, 600) if IN_GUEST else (3989, 80)

PERF_ALLOWED = has_capability(CAP_PERFMON) or int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 2
BPF = pytest.param("bpf", marks=needs_bpf)
needs_perf = pytest.mark.skipif(not PERF_ALLOWED, reason="needs perf_event_paranoid <= 2")
PERF = pytest.param("perf", marks=[needs_perf, pytest.mark.one_cpu])
PTRACE = pytest.param("ptrace", marks=pytest.mark.one_cpu)
each_sampler = pytest.mark.parametrize("sampler", [BPF, PERF, PTRACE])
# The walk in user space depends less on the kernel, and emulation is slow.
each_sampler_and_bpf_in_guests = pytest.mark.parametrize(
    "sampler", [pytest.param("bpf", marks=[needs_bpf, pytest.mark.guest]), PERF, PTRACE])


class Profile:
    """The user stacks of `dowse flame`, as tuples of real frames from the root, and their weights."""

    def __init__(self, path, result=None):
        self.result = result
        self.lines = Counter()
        self.stacks = Counter()
        for line in Path(path).read_text().splitlines():
            stack, weight = line.rsplit(" ", 1)
            self.lines[stack] += int(weight)
            frames = tuple(frame.removesuffix("_[j]") for frame in stack.split(";")[1:]
                           if not frame.endswith(("_[i]", "_[k]")))
            if frames:
                self.stacks[frames] += int(weight)

    def share(self, holds):
        return sum(weight for stack, weight in self.stacks.items() if holds(stack)) / sum(self.stacks.values())

    def describe(self, holds=lambda stack: True):
        return "\n".join(f"{weight} {' '.join(stack)[-600:]}" for stack, weight in self.stacks.most_common()
                         if holds(stack))[:4000]


def flame(folder, sampler, *command, options=(), rate=RATE, **more):
    output = folder / "out.folded"
    result = dowse("flame", "--sampler", sampler, "-F", rate, "-o", output, *options, "--", *command, **more)
    return Profile(output, result)


def fits(stack, chain, whole):
    """Whether `stack` is the chain, or unless `whole`, its start. In a chain, ? is any frame and a last * any rest."""
    if chain[-1] == "*":
        chain = chain[:-1]
        stack = stack[:len(chain)]
    if len(stack) > len(chain) or (whole and len(stack) < len(chain)):
        return False
    return all(frame != TRUNCATED and (wanted == "?" or frame in wanted.split("|"))
               for frame, wanted in zip(stack, chain))


def assert_frames(profile, root, *calls, may_cut=False):
    """
    Every stack that has a frame of the `calls` is the root and the start of one of them, or is marked as cut. At least
    99.5% are not cut, and each of the `calls` was seen whole.
    """
    chains = [f"{root} {call}".split() for call in calls]
    own = {name for call in calls for name in re.findall(r"\b[a-z][\w:]*", call)} - LIBC

    def is_right(stack):
        # A function may also call libc between its rounds of work.
        ours = max(depth for depth, frame in enumerate(stack, 1) if frame in own)
        callee = "".join(stack[ours:ours + 1])
        calls_libc = callee in LIBC or callee.startswith("_") or "@plt" in callee or ".so" in callee or callee == ".plt"
        return any(fits(stack[:ours] if calls_libc else stack, chain, whole=False) for chain in chains)

    def is_wrong(stack):
        return not own.isdisjoint(stack) and stack[0] != TRUNCATED and not is_right(stack)

    assert not profile.share(is_wrong), profile.describe(is_wrong)
    if may_cut:
        assert any(not own.isdisjoint(stack) for stack in profile.stacks), profile.describe()
        return
    assert_few_cut(profile)
    for chain in chains:
        assert profile.share(lambda stack: fits(stack, chain, whole=True)), profile.describe()


def assert_few_cut(profile):
    """A short profile may have two, which is less than it takes to tell a rate of 0.5% from a higher one."""
    cut = sum(weight for stack, weight in profile.stacks.items() if stack[0] == TRUNCATED)
    # perf's copy ends at the first page of the stack that has not been touched yet. And emulation is so slow to flush
    # its TLB that samples land there, while a page of the stack is being replaced.
    if IN_GUEST or "with perf" in profile.result.stderr:
        absent = sum(map(int, re.findall(r"(\d+): (?:the stack's memory|larger than)", profile.result.stderr)))
        cut -= min(absent, 0.1 * sum(profile.stacks.values()))
    assert cut <= max(2, 0.005 * sum(profile.stacks.values())), \
        profile.describe(lambda stack: stack[0] == TRUNCATED) + profile.result.stderr


def aggregated_stacks(text):
    """The stacks that a D program has printed, as tuples of (module, function) from the root, and their values."""
    stacks = []
    frames = []
    for line in map(str.strip, text.splitlines()):
        if line.isdigit():
            stacks.append((tuple(reversed(frames)), int(line)))
            frames = []
        elif line:
            module, _, function = line.rpartition("`")
            frames.append((module, re.sub(r"\+0x[0-9a-f]+$", "", function)))
    return stacks


def functions(stack):
    return tuple(function for _, function in stack)

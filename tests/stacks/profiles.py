"""Taking profiles, and judging their stacks frame by frame."""
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from support import IN_GUEST, dowse, has_capability, needs_bpf, CAP_PERFMON

TRUNCATED = "[truncated]"
UNSAMPLED = "[unsampled]"
# Debian's libc has no name for its static functions, unless its debug file is installed.
MAIN = "_start __libc_start_main ? main"
THREAD = "? ?"
LIBC = {"clock_gettime", "sigaction", "sigaltstack", "setitimer", "rand", "getpid", "pthread_barrier_wait"}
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


class Cut(NamedTuple):
    """A cut that is right: patterns for the cause that dowse gives, and for the folded stack after the mark."""
    cause: str
    place: str


UNREADABLE = "the stack's memory could not be read"
PAST_THE_COPY = "larger than the copy"
# A page of the stack is absent while the kernel copies it after a fork, splits it or moves it.
PAGE_IS_REPLACED = Cut(f"{UNREADABLE}|{PAST_THE_COPY}",
                       r".*;(do_wp_page|wp_page_copy|__split_huge_pmd|migration_entry_wait)_\[k\]")
# In the instant of a switch of stacks, some registers are of one and some of the other.
NO_RULE = "code with no unwind information"
ASTRAY = f"{NO_RULE}|a return address led to no code|{UNREADABLE}"
SIGNAL_ENDS = Cut(NO_RULE, r"[^;]+;([^;]+_\[k\];)*\w*sys_rt_sigreturn_\[k\]")
PERF_CUTS = [
    # Its copy ends at the first page that has not been touched yet: one that is being faulted in, or one under a
    # buffer that the loader has for a path.
    Cut(UNREADABLE, r".*;((asm_)?exc_page_fault|el0_da|el1_abort)_\[k\]"),
    Cut(UNREADABLE, r"(_dl_\w+|dl_main|open_path|open_verify|ld-linux[^;]*)(;|$)"),
    # The signal frame lies below the stack pointer, which the kernel has yet to move.
    Cut(NO_RULE, r"[^;]+;([^;]+_\[k\];)*arch_do_signal_or_restart_\[k\]"),
    # The registers are still those of the old program, whose memory has gone.
    Cut(UNREADABLE, r".*;begin_new_exec_\[k\]"),
]


class Profile:
    """
    The output of `dowse flame`. `lines` has all of it. `stacks` has the user stacks, as tuples of real frames from the
    root, and so nothing of the time that no sample caught. There is at least one.
    """

    def __init__(self, path, result):
        self.result = result
        self.lines = Counter()
        self.stacks = Counter()
        self.unsampled = 0
        for line in Path(path).read_text().splitlines():
            stack, weight = line.rsplit(" ", 1)
            self.lines[stack] += int(weight)
            frames = tuple(frame.removesuffix("_[j]") for frame in stack.split(";")[1:]
                           if not frame.endswith(("_[i]", "_[k]", "_[w]", "[blocked]", "[runnable]")))
            if UNSAMPLED in frames:
                self.unsampled += int(weight)
            elif frames:
                self.stacks[frames] += int(weight)
        assert self.stacks, f"no user stack was sampled: {self.lines}\n{result.stderr}"

    def weight(self, holds):
        return sum(weight for stack, weight in self.stacks.items() if holds(stack))

    def share(self, holds):
        return self.weight(holds) / sum(self.stacks.values())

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


def assert_frames(profile, root, *calls, cuts=()):
    """Each of the `calls` was seen whole, no stack is wrong, and none is cut but as assert_whole() allows."""
    assert_none_wrong(profile, root, *calls)
    assert_whole(profile, *cuts)
    for call in calls:
        assert profile.weight(lambda stack: fits(stack, f"{root} {call}".split(), whole=True)), profile.describe()


def assert_none_wrong(profile, root, *calls):
    """Every stack that has a frame of the `calls` is the root and the start of one of them, or is marked as cut."""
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

    assert not profile.weight(is_wrong), profile.describe(is_wrong)


def assert_whole(profile, *cuts):
    """Each cut stack is at a place where the `cuts` or the sampler's own allow one, and is reported with that cause."""
    messages = profile.result.stderr
    allowed = [*cuts, PAGE_IS_REPLACED, SIGNAL_ENDS, *(PERF_CUTS if "sampling with perf" in messages else [])]
    causes = []
    for line, weight in profile.lines.items():
        _, mark, rest = line.partition(f";{TRUNCATED}")
        if mark:
            causes.append(([cut.cause for cut in allowed if re.match(cut.place, rest[1:])], weight))
            assert causes[-1][0], f"{line[:300]} ... {line[-600:]} {weight}\n{messages}"
    reported = re.findall(r"^  (\d+): (.*)", messages, re.MULTILINE)
    assert bool(reported) == bool(causes), messages
    for count, text in reported:
        assert int(count) <= sum(weight for known, weight in causes if any(re.match(each, text) for each in known)), \
            profile.describe(lambda stack: stack[0] == TRUNCATED) + messages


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

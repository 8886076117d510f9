"""What a user stack costs, against bpftrace. Only bpftrace's program has frame pointers."""
import re

from measure import DOWSE, PROGRAMS, check, in_turn, report_ratio, run

WRITER, PEER_WRITER = PROGRAMS / "path-writer", PROGRAMS / "path-writer-with-frame-pointers"
PATH_COUNT, PATH_FRAMES = 4096, 24
ROUNDS = 25
CALLS = ROUNDS * PATH_COUNT
PER_CALL = r"ns per call: (\S+)"


def steps_of(path: int) -> list[str]:
    """The functions that paths.c calls, leaf first."""
    choices = [2 * depth + (path >> depth % (PATH_FRAMES // 2) & 1) for depth in reversed(range(PATH_FRAMES))]
    return [f"step_{choice // 8 + 1}{choice % 8}" for choice in choices]


def check_stacks(output: str, paths: int) -> None:
    """The C library's frames are left out, since their names depend on its debug file."""
    found = sorted((re.findall(rf"{WRITER.name}`(\w+)", frames), int(count))
                   for frames, count in re.findall(r"\n((?:.*`.*\n)+) +(\d+)\n", output))
    wanted = sorted((["write_byte", *steps_of(path), "write_round", "main", "_start"], CALLS // paths)
                    for path in range(paths))
    check(found == wanted, "dowse's stacks or counts are not the program's")


def own_time(paths: int) -> float:
    done = run(DOWSE, "-qn", "syscall::write:entry /pid == $target/ { @[ustack(100)] = count(); }",
               "-c", f"{WRITER} {ROUNDS} {paths}")
    check(not done.messages, f"dowse said: {done.messages}")
    check_stacks(done.output, paths)
    return done.number(PER_CALL)


def peer_time(paths: int) -> float:
    """The kernel's map of stacks turns away one whose bucket is taken. bpftrace counts those under an empty stack."""
    done = run("env", f"BPFTRACE_MAP_KEYS_MAX={4 * PATH_COUNT}", "BPFTRACE_CACHE_USER_SYMBOLS=1", "bpftrace", "-e",
               "tracepoint:syscalls:sys_enter_write /pid == cpid/ { @[ustack(100)] = count(); }",
               "-c", f"{PEER_WRITER} {ROUNDS} {paths}")
    counts = [int(count) for count in re.findall(r"\]: (\d+)", done.output)]
    check(sum(counts) == CALLS and len(counts) > 0.9 * paths, "bpftrace lost calls or stacks")
    return done.number(PER_CALL)


def compare(what: str, paths: int, repeats: int, most: float) -> None:
    bare, own, peer_bare, peer = in_turn(
        repeats, lambda: run(WRITER, ROUNDS, paths).number(PER_CALL), lambda: own_time(paths),
        lambda: run(PEER_WRITER, ROUNDS, paths).number(PER_CALL), lambda: peer_time(paths))
    report_ratio(what, own - bare, peer - peer_bare, "ns", "bpftrace", most)


def stack() -> None:
    """What a count by a stack of 31 frames adds to write(2)."""
    compare("@[ustack(100)] = count(): 4,096 call paths", PATH_COUNT, 9, 0.33)
    compare("@[ustack(100)] = count(): one call path", 1, 5, 0.33)

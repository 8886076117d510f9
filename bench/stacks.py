"""What a user stack costs, against bpftrace. Only bpftrace's program has frame pointers."""
import re

from measure import DOWSE, PROGRAMS, check, report_ratio, run

WRITER, PEER_WRITER = PROGRAMS / "path-writer", PROGRAMS / "path-writer-with-frame-pointers"
PATH_COUNT, PATH_FRAMES = 4096, 24
ROUNDS = 15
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


def added_in_turn(paths: int) -> tuple[float, float]:
    """What dowse and bpftrace add, each to its own program."""
    bare, own = run(WRITER, ROUNDS, paths).number(PER_CALL), own_time(paths)
    peer, peer_bare = peer_time(paths), run(PEER_WRITER, ROUNDS, paths).number(PER_CALL)
    return own - bare, peer - peer_bare


def compare(what: str, paths: int, repeats: int, most: float) -> None:
    """The turn with the median ratio. A shared core has two speeds, and a median of each side could take one each."""
    turns = sorted((added_in_turn(paths) for _ in range(repeats)), key=lambda added: added[0] / added[1])
    own, peer = turns[repeats // 2]
    report_ratio(what, own, peer, "ns", "bpftrace", most)


def stack() -> None:
    """What a count by a stack of 31 frames adds to write(2)."""
    compare("@[ustack(100)] = count(): 4,096 call paths", PATH_COUNT, 13, 0.33)
    compare("@[ustack(100)] = count(): one call path", 1, 13, 0.33)

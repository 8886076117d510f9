"""Chains of awaits. Each scene of chains.rs waits for ever, so its source says what its chain must be."""
import functools
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from async_rust.building import PROGRAMS, program
from support import dowse, needs_bpf

pytestmark = needs_bpf

SLEEP = "tokio::time::Sleep"
DISK, NET = f"disk;{SLEEP}", "net;tokio::sync::oneshot::Receiver"
# What follows the scene's own frame. A | starts another of its branches.
SCENES = {
    "plain": DISK,
    "pointers": DISK,
    "objects": f"{DISK}|{NET}",
    "methods": f"Store::fetch;Store::load;{NET}",
    "blocks": f"blocks::{{block#0}};{DISK}|blocks::{{block#1}};{NET}",
    "timed": NET,
    "selected": f"{NET}|{DISK}",
    "joined": f"{DISK}|{NET}",
    "try_joined": f"failable;{DISK}",
    "futures_selected": f"{NET}|{SLEEP}",
    "futures_joined": f"{NET}|{SLEEP}",
    "futures_try_joined": f"failable;{DISK}",
    "combinators": f"{SLEEP}|{NET}",
    "light": f"{DISK}|{NET}|{SLEEP}",
    "instrumented": f"instrumented::{{block#0}};{SLEEP}",
    "local": SLEEP,
    "by_hand": f"ByHand;{NET}",
    "raced": f"Race;[perhaps tokio::sync::oneshot::Receiver];[also in Race];{DISK}",
    "receives": "tokio::sync::mpsc::Receiver::recv",
    "unordered": f"{NET}|{DISK}",
    "all": f"{DISK}|{NET}",
    "buffered": f"futures::stream::Buffered;{DISK}",
    "recursive": f"descend;descend;descend;{NET}",
    "awaits_task": "tokio::task::JoinHandle",
    "twins": "Castor|Pollux",
    "no_size": "std::future::Pending",
    "shared": "futures::future::Shared;[not followed]",
    "too_many": f"{DISK}|[more not followed]",
    "too_deep": "descend;" * 126 + "[too long to follow]",
    "impossible": "corrupt;Corrupt;[impossible state]",
    "unreadable": "corrupt;Corrupt;[unreadable]",
    "unknown_vtable": "corrupt;Corrupt;[not followed]",
}
EXPECTED = {scene: f"{scene};{rest}".replace("|", f";[also in {scene}];") for scene, rest in SCENES.items()}
PLACE = re.compile(r" \([^;]*:\d+\)")
NOT_WAITING = re.compile(r"\[(queued|running|runnable|blocked|probes|unsampled)\]")


def waits(*target):
    """The stacks of the waits, from the shortest to the longest."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "async.folded"
        dowse("flame", "--async", "--lines", "-o", output, *target)
        lines = [line.rpartition(" ") for line in output.read_text().splitlines()]
    return [stack for stack, _, _ in sorted(lines, key=lambda line: int(line[2])) if not NOT_WAITING.search(stack)]


def by_scene(stacks):
    stacks = [stack.replace("chains::", "") for stack in stacks]
    return {PLACE.sub("", stack).partition(";")[0]: stack for stack in stacks}


def without_lines(found):
    return {scene: PLACE.sub("", found.get(scene, "")) for scene in SCENES}


def at(text):
    lines = (PROGRAMS / "src/bin/chains.rs").read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if text in line]
    return f"(chains.rs:{number})"


@functools.cache
def launched():
    return by_scene(waits("--", program("chains")))


@pytest.mark.parametrize("scene", SCENES)
def test_a_chain_has_all_that_is_waited_on_and_nothing_else(scene):
    assert without_lines(launched())[scene] == EXPECTED[scene]


def test_each_function_has_the_line_of_its_await():
    assert launched()["plain"] == f"plain {at('@plain')};disk {at('@disk')};{SLEEP}"


def test_an_await_in_a_macro_has_the_line_that_uses_the_macro():
    assert launched()["selected"].startswith(f"selected {at('@selected')};net {at('@net')};")


def test_user_space_finds_the_same_chains_in_tasks_that_were_parked():
    with subprocess.Popen([program("chains"), "hold"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        assert target.stdout.readline() == b"parked\n"
        found = by_scene(waits("-d", "0.2", "-p", target.pid))
    assert {scene: found.get(scene) for scene in SCENES} == {scene: launched()[scene] for scene in SCENES}


def test_each_chain_has_an_id_of_its_own_until_there_are_too_many():
    script = """async$target::*count_up:poll-done /arg5/ { @[arg5] = count(); } END { printa("%d %@d\\n", @); }"""
    lines = dowse("-qn", script, "-c", f"{program('chains')} count").stdout.splitlines()
    *known, (too_many, rest) = [tuple(map(int, line.split())) for line in lines if line]
    assert {count for _, count in known} == {1} and len(known) + rest == 20_000
    assert too_many == 2 and 16_380 <= len(known) <= 16_384

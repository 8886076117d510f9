"""Probes in what a launched program loads, execs or forks are live before any of it runs."""
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from robust.staging import children, status, wait_until
from support import DOWSE, FIXTURES, TIMEOUT_S, dowse, needs_bpf, run

pytestmark = needs_bpf
HERE = Path(__file__).parent
SPAWNER, LEAF, PLUGIN = (FIXTURES / name for name in ("harm-spawner", "harm-leaf", "libharm-plugin.so"))
STATIC_SPAWNER, STATIC_LEAF = FIXTURES / "harm-spawner-static", FIXTURES / "harm-leaf-static"
# Processes fire on several CPUs at once, where n++ can lose a count.
COUNT = ':counted:entry { @n = sum(1); } END { @n = sum(0); printa("count %@d\\n", @n); }'
CHILDREN = "-xfollowchildren"


def count(option, *command, module=""):
    result = dowse(option, "-qn", f"pid$target:{module}{COUNT}", "-c", " ".join(map(str, command)))
    assert result.stderr == ""
    return int(re.search(r"count (\d+)", result.stdout)[1])


def in_every_way(program):
    return [f"{way}={program}" for way in ("fork", "vfork", "spawn")]


@pytest.mark.guest
def test_children_of_a_dynamic_program():
    assert count(CHILDREN, SPAWNER, *in_every_way(LEAF), f"spawn={STATIC_LEAF}", f"load={PLUGIN}") == 5


@pytest.mark.guest
def test_children_of_a_stripped_static_program():
    assert count(CHILDREN, STATIC_SPAWNER, *in_every_way(STATIC_LEAF), f"exec={LEAF}") == 4


@pytest.mark.parametrize("flags", [[], ["-static", "-s", "-DNO_DLOPEN"]])
def test_musl(flags, tmp_path):
    spawner, leaf, plugin = tmp_path / "spawner", tmp_path / "leaf", tmp_path / "plugin.so"
    run("musl-gcc", "-O2", "-D_GNU_SOURCE", *flags, HERE / "spawner.c", "-o", spawner, status=0)
    run("musl-gcc", HERE / "leaf.c", "-o", leaf, status=0)
    run("musl-gcc", "-shared", "-fPIC", HERE / "plugin.c", "-o", plugin, status=0)
    assert count(CHILDREN, spawner, *in_every_way(leaf), f"load={plugin}", f"exec={leaf}") == (4 if flags else 5)


def test_go(tmp_path):
    run("go", "build", "-ldflags=-s -w", "-o", tmp_path / "spawner", HERE / "spawner.go", status=0,
        env=os.environ | {"CGO_ENABLED": "0"})
    assert count(CHILDREN, tmp_path / "spawner", STATIC_LEAF) == 4
    assert count("-Z", tmp_path / "spawner", STATIC_LEAF) == 1


@pytest.mark.parametrize("way", ["exec", pytest.param("thread-exec", marks=pytest.mark.guest)])
@pytest.mark.parametrize("leaf", [LEAF, STATIC_LEAF], ids=["dynamic", "static"])
def test_a_new_program(way, leaf):
    assert count("-Z", SPAWNER, f"{way}={leaf}", module="a.out") == 1


@pytest.mark.guest
def test_a_trap_that_the_kernel_refuses_is_reported_once():
    program = FIXTURES / "harm-untrappable"
    result = dowse(CHILDREN, "-Zqn", f"pid$target:{COUNT}", "-c", f"{SPAWNER} fork={program} fork={program}")
    assert re.fullmatch(r".*firings may be missing in libraries that are loaded later: the kernel refused .* "
                        r"of harm-untrappable: .*\n", result.stderr)


def test_many_children_at_once():
    jobs = f"for i in 1 2 3 4 5 6 7 8; do {SPAWNER} {' '.join(in_every_way(LEAF) * 3)} >/dev/null & done; wait"
    assert count(CHILDREN, f"bash -c '{jobs}'") == 8 * 9


def test_children_that_all_exec_at_one_moment():
    """They wait for the end of a pipe, which their parent closes when the last has been forked."""
    jobs = (f"coproc cat; exec 3<&${{COPROC[0]}}; for i in $(seq 100); do (read <&3; exec {LEAF}) & done; "
            "kill $COPROC_PID; wait")
    assert count(CHILDREN, f"bash -c '{jobs}'") == 100


def test_a_pattern_waits_for_every_library(tmp_path):
    copies = [shutil.copy(PLUGIN, tmp_path / f"libcopy{number}.so") for number in range(3)]
    loads = [f"load={copy}" for copy in copies]
    assert count("-Z", SPAWNER, *loads) == count("-Z", SPAWNER, *loads, module="libcopy*") == 3


def test_a_library_that_is_loaded_again_keeps_its_probes_and_holds_nobody():
    result = dowse("-Zqn", f"pid$target:{COUNT}", "-c", f"{SPAWNER} reload={PLUGIN}")
    assert result.stdout.split() == ["slept", "0", "done", "count", "101"]


def test_once_every_description_has_its_library_dowse_is_not_needed(tmp_path):
    other = shutil.copy(PLUGIN, tmp_path / "libother.so")
    program = f"{SPAWNER} load={PLUGIN} wait load={other} wait"
    command = [DOWSE, "-Zqn", f"pid$target:{PLUGIN.name}{COUNT}", "-c", program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: status(process.pid, "State") == "T", "dowse has stopped")
            print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "ready\n"
        finally:
            process.send_signal(signal.SIGCONT)
        output, messages = process.communicate("\n", TIMEOUT_S)
    assert (output.split(), messages) == (["done", "count", "1"], "")


def test_a_debugger_can_attach_and_a_library_is_still_probed_in_time():
    command = [DOWSE, "-Zqn", f"pid$target:{COUNT}", "-c", f"{SPAWNER} wait load={PLUGIN}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        (program,) = (pid for pid in children(process.pid) if status(pid, "Name") == SPAWNER.name)
        with subprocess.Popen(["strace", "-qqo", "/dev/null", "-p", str(program)]) as debugger:
            wait_until(lambda: status(program, "TracerPid") == str(debugger.pid), "strace has attached")
            assert process.communicate("\n", TIMEOUT_S)[0].split() == ["done", "count", "1"]


def test_a_child_that_could_not_be_held_is_reported():
    result = dowse(CHILDREN, "-qn", f"pid$target:{COUNT}", "-c", f"{SPAWNER} raw={LEAF} fork={LEAF}")
    assert "1 child process ran before its probes were live" in result.stderr

"""Signals, --duration, --root and the owner of the output mean the same in flame and in every tool."""
import os
import pwd
import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest
from support import CAP_SYS_ADMIN, DOWSE, FIXTURES, TIMEOUT_S, dowse, has_capability, needs_bpf, run

pytestmark = needs_bpf
GRACEFUL = FIXTURES / "harm-graceful"
NOBODY = 65534
COMMANDS = {"flame": ("flame",), "ptrace": ("flame", "--sampler=ptrace"),
            "probe": ("flame", "--probe=syscall::clock_nanosleep:entry"), "calls": ("calls",),
            "latency": ("latency", "counted"), "allocs": ("allocs",), "io": ("io",), "offcpu": ("offcpu",),
            "tasks": ("tasks",)}
# The other commands write stacks.
REPORTS = {"calls": r"\d +\S+`counted", "io": " write ", "tasks": r"\d +harm-graceful"}
each_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to change user")
D = ("-qn", 'syscall::write:entry /pid == $target/ { trace("wrote"); exit(0); }')


@pytest.fixture
def public(public):
    shutil.copy(GRACEFUL, public)
    return public


@contextmanager
def working(command, folder, *arguments):
    with subprocess.Popen([DOWSE, *command, "-o", "out.folded", "--", GRACEFUL, *arguments], cwd=folder,
                          stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            assert process.stdout.readline().startswith("user ")
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def assert_report(command, folder):
    report = (folder / "out.folded").read_text()
    assert re.search(REPORTS.get(command[0], "_start;.*;main;(counted|usleep)"), report), report


@each_command
def test_a_duration_ends_the_command_with_sigterm(command, tmp_path):
    result = dowse(*command, "-d", "0.4", "-o", "out.folded", "--", GRACEFUL, cwd=tmp_path, status=0)
    assert result.stdout.endswith("got TERM\n")
    assert_report(command, tmp_path)


@each_command
@pytest.mark.parametrize("send, number", [(os.killpg, signal.SIGINT), (os.kill, signal.SIGHUP)])
def test_the_first_signal_is_the_commands(command, send, number, tmp_path):
    with working(command, tmp_path) as process:
        send(process.pid, number)
        assert process.communicate(timeout=TIMEOUT_S)[0].count(f"got {number.name[3:]}\n") == 1
    assert process.returncode == 5
    assert_report(command, tmp_path)


@pytest.mark.parametrize("name", ["flame", "probe", "io"])
def test_the_second_ends_the_recording_and_the_third_the_wait(name, tmp_path):
    with working(COMMANDS[name], tmp_path, "stubborn") as process:
        for passed_on in "got HUP\n", "got TERM\n", "":
            time.sleep(0.3)  # One that came sooner would be an echo.
            process.send_signal(signal.SIGHUP)
            assert process.stdout.readline() == passed_on
        assert process.wait(TIMEOUT_S) == 0
    assert_report(COMMANDS[name], tmp_path)


def test_a_command_that_ignores_sigterm_is_killed(tmp_path):
    assert dowse("tasks", "-d", "0.3", "-o", tmp_path / "out", "--", GRACEFUL, "stubborn").stdout.endswith("got TERM\n")


def test_d_gives_its_command_sigterm_too():
    assert dowse(*D, "-c", GRACEFUL).stdout.endswith("got TERM\n")


def under_sudo(folder, *arguments):
    """The user id of the command, and the owner of the output."""
    environment = os.environ | {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
    output = dowse(*arguments, cwd=folder, env=environment).stdout
    return int(re.search(r"user (\d+)", output)[1]), (folder / "out.folded").stat().st_uid


@needs_root
@each_command
def test_under_sudo_the_command_and_the_output_are_the_users(command, public):
    rest = "-d", "0.4", "-o", "out.folded", "--", "./harm-graceful"
    assert under_sudo(public, *command, "--root", *rest) == (NOBODY, NOBODY)
    os.chown(public / "out.folded", 0, 0)
    assert under_sudo(public, *command, "--as-root", *rest) == (0, NOBODY)


@needs_root
@pytest.mark.parametrize("tool", ["execs", "locks", "opens", "panics", "syscalls"])
def test_so_they_are_in_the_tools_that_may_have_nothing_to_report(tool, public):
    arguments = tool, "--root", "-o", "out.folded", "--", "sh", "-c", "echo user $(id -u)"
    assert under_sudo(public, *arguments) == (NOBODY, NOBODY)


@needs_root
def test_d_runs_its_command_as_root_unless_it_is_given_root(public):
    rest = *D, "-o", "out.folded", "-c", "./harm-graceful"
    assert under_sudo(public, *rest) == under_sudo(public, "--as-root", *rest) == (0, NOBODY)
    assert under_sudo(public, "--root", *rest) == (NOBODY, NOBODY)


@needs_root
def test_a_report_does_not_follow_a_users_link_into_roots_folder(public, tmp_path):
    (tmp_path / "precious").write_text("kept")
    (public / "report").symlink_to(tmp_path / "precious")
    os.lchown(public / "report", NOBODY, NOBODY)
    assert "it is a link" in dowse("io", "-o", public / "report", "--", "true", status=1).stderr
    assert (tmp_path / "precious").read_text() == "kept"


@needs_root
@pytest.mark.parametrize("flag, sudo_flags", [("--root", ""), ("--root=-n", "-n "), ("--as-root", "")])
@pytest.mark.parametrize("command, target", [(("flame",), "--"), (("calls", "f"), "--"), (("io",), "--"), (D, "-c")])
def test_root_means_sudo(command, target, flag, sudo_flags, public):
    (public / "sudo").write_text('#!/bin/sh\nprintf "%s " "$@"; exit 9\n')
    (public / "sudo").chmod(0o755)
    result = run("./dowse", *command, flag, target, "true", cwd=public, env={"PATH": f"{public}:/usr/bin:/bin"},
                 user=NOBODY, group=NOBODY, extra_groups=[], status=9)
    words = re.sub(r" --environment=\S+", "", result.stdout)
    assert words == f"{sudo_flags}-- {public}/dowse {' '.join(command)} {flag} {target} true "


@needs_root
@pytest.mark.skipif(not has_capability(CAP_SYS_ADMIN), reason="needs CAP_SYS_ADMIN, for a mount namespace")
def test_the_command_and_the_filter_keep_the_users_groups(public):
    name = pwd.getpwuid(NOBODY).pw_name
    (public / "group").write_text(f"nogroup:x:{NOBODY}:\nextra:x:4242:{name}\n")
    tell = 'echo "$(id -u) $USER in $(id -G)" >&2'
    done = run("unshare", "--mount", "sh", "-c", 'mount --bind group /etc/group && exec "$@"', "sh",
               DOWSE, "flame", "--probe=syscall::write:entry", "--post-process", f"{tell}; cat", "-o", "out.folded",
               "--", "sh", "-c", tell, cwd=public, env=os.environ | {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)},
               status=0)
    assert done.stderr.count(f"{NOBODY} {name} in {NOBODY} 4242\n") == 2, done.stderr

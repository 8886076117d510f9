"""dowse flame: its flags, its samplers, and what happens to the program that it launches."""
import fcntl
import os
import platform
import pty
import re
import resource
import select
import shutil
import signal
import struct
import subprocess
import termios
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from stacks.profiles import each_sampler, needs_perf
from support import CAP_SYS_ADMIN, DOWSE, FIXTURES, TIMEOUT_S, dowse, has_capability, needs_bpf, run

BUSY = FIXTURES / "flame-busy"
FIRST = r"^flame-busy;_start;.*;main;(forever;)?first"
NOBODY = 65534
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to change user")
needs_namespaces = pytest.mark.skipif(not has_capability(CAP_SYS_ADMIN), reason="needs CAP_SYS_ADMIN, for namespaces")


@pytest.fixture(autouse=True)
def work_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def public(public):
    shutil.copy(BUSY, public)
    return public


def read_stacks(path="out.folded"):
    lines = (line.rsplit(" ", 1) for line in Path(path).read_text().splitlines())
    return Counter({stack: int(count) for stack, count in lines})


def flame(*arguments, **options):
    return dowse("flame", "-o", "out.folded", *arguments, **options)


def weight(pattern, path="out.folded"):
    return sum(count for stack, count in read_stacks(path).items() if re.search(pattern, stack))


@contextmanager
def started(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True,
                          **options) as process:
        try:
            yield process
        finally:
            try:
                os.killpg(process.pid, signal.SIGKILL)
            except ProcessLookupError:
                pass


@contextmanager
def spinning(sampler, *flags):
    """dowse, profiling a program that has been running for long enough to be sampled."""
    with started(DOWSE, "flame", "--sampler", sampler, *flags, "-o", "out.folded", BUSY, "first", "forever") as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def only_child(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def test_the_default_is_an_svg_and_a_summary():
    stderr = dowse("flame", "--", BUSY, "first").stderr
    assert {"_start", "main", "first"} <= set(re.findall(r"<title>(\w+) \(", Path("flamegraph.svg").read_text()))
    assert len(re.findall(r"dowse: sampling with .* at 997 Hz", stderr)) == 1
    assert re.search(r"%.* add_up\b", stderr)
    assert re.search(r"\d+ samples over [\d.]+ s.* 0 lost, 0 cut", stderr)
    assert stderr.endswith("dowse: wrote flamegraph.svg\n")


@pytest.mark.guest
@each_sampler
def test_threads_and_children_are_followed(sampler):
    # perf's ring holds 64 samples, and must last while a slow machine reads the first unwind tables.
    flame("--sampler", sampler, "-F", "99", "sh", "-c", f"{BUSY} first thread child first thread child; true")
    assert weight(r"^flame-busy;_start;.*;main;first;add_up_\[i\]") > 0
    assert weight(r"^helper;[^[;]+;[^;]+;helper;second") > 0
    assert weight(r"^flame-busy;_start;.*;main;in_child;.*second") > 0


@each_sampler
@pytest.mark.parametrize("frequency", [997, 1999])
def test_samples_stand_for_cpu_time(sampler, frequency):
    flame("--sampler", sampler, "-F", frequency, BUSY, *["first"] * 4, *["second"] * 6)
    assert weight(FIRST) == pytest.approx(0.4 * frequency, rel=0.05)
    assert weight("^flame-busy;_start;.*;main;second") == pytest.approx(0.6 * frequency, rel=0.05)


def test_lines_and_inlined_frames_are_options():
    flame("--lines", BUSY, "first")
    assert weight(r";_start.*;first \(\S*busy.c:\d+\);add_up \(\S*busy.c:\d+\)_\[i\]") > 0
    flame("--no-inline", BUSY, "first")
    assert weight("add_up") == 0 < weight(FIRST)


@pytest.mark.parametrize("flags", [["--post-process", "exit 1"], ["--focus", "nonesuch"]])
def test_a_filter_that_fails_does_not_cost_the_recording(flags):
    assert "out.folded.unfiltered.folded" in flame(*flags, BUSY, "first", status=1).stderr
    assert weight(FIRST, "out.folded.unfiltered.folded") > 0


@each_sampler
def test_a_stack_past_the_depth_limit_is_marked_and_counted(sampler):
    stderr = flame("--sampler", sampler, "--max-depth", 2, "--no-inline", BUSY, "first").stderr
    assert weight(r"^flame-busy;\[truncated\];main;first") > 0
    assert f" {weight('truncated')} cut" in stderr


def test_a_flame_chart_is_in_time_order():
    flame("--flamechart", "--no-inline", BUSY, "second", "first", "second")
    order = re.findall(r";main;(first|second) ", Path("out.folded").read_text())
    assert [name for name, before in zip(order, [None] + order) if name != before] == ["second", "first", "second"]


@each_sampler
def test_running_processes_are_sampled_and_left_running(sampler):
    shutil.copy(BUSY, "other")
    with started(BUSY, "forever") as one, started("./other", "forever") as other:
        assert one.stdout.readline() == other.stdout.readline() == "ready\n"
        flame("--sampler", sampler, "-p", f"{one.pid},{other.pid}", "-p", one.pid, "--duration", "500ms")
        for process in one, other:
            assert re.search(r"State:\tR.*TracerPid:\t0", Path(f"/proc/{process.pid}/status").read_text(), re.S)
    assert weight("^flame-busy;_start;.*;first") > 0 < weight("^other;_start;.*;first")


@each_sampler
def test_arguments_and_streams_are_the_programs_own(sampler):
    folder = Path("a b")
    folder.mkdir()
    script = folder / "show"
    script.write_text(f'#!/bin/sh\nprintf "[%s]" "$@"; cat; echo mine >&2; exec {BUSY} first\n')
    script.chmod(0o755)
    data = bytes(range(256)) * 4096
    result = flame("--sampler", sampler, "-q", "--", script, "x y", "", '"', "--help", input=data, text=False)
    assert result.stdout == b'[x y][]["][--help]' + data
    assert result.stderr == b"mine\n"


def test_the_program_can_start_in_another_folder():
    Path("inner").mkdir()
    assert flame("--cwd", "inner", "sh", "-c", f"pwd; {BUSY} first").stdout == f"{Path('inner').resolve()}\n"
    assert weight(FIRST) > 0


@each_sampler
@pytest.mark.parametrize("ending, status, message", [("3", 3, "exited with status 3"), ("abort", 134, "Aborted")])
def test_a_program_that_fails_still_gets_its_graph(sampler, ending, status, message):
    assert message in flame("--sampler", sampler, BUSY, "first", ending, status=status).stderr
    assert weight(FIRST) > 0


def test_the_status_can_be_ignored():
    flame("--ignore-status", BUSY, "first", "3", status=0)


@each_sampler
@pytest.mark.parametrize("send, number", [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_a_signal_ends_the_program_and_keeps_the_graph(sampler, send, number):
    with spinning(sampler) as process:
        send(process.pid, number)
        assert process.wait(TIMEOUT_S) == 128 + number
    assert weight(FIRST) > 0


def test_a_duration_terminates_the_program():
    flame("--duration", "0.5", BUSY, "forever", status=0)
    assert weight(FIRST) > 0


@each_sampler
def test_the_program_runs_on_after_kill_9_of_dowse(sampler):
    with spinning(sampler) as process:
        program = only_child(process.pid)
        process.kill()
        process.wait()
        assert re.search(r"State:\tR.*TracerPid:\t0", Path(f"/proc/{program}/status").read_text(), re.S)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the kernel lets a tracer restart a call only on x86-64")
def test_ptrace_causes_no_eintr():
    assert flame("--sampler", "ptrace", "-F", 10000, BUSY, "polls").stdout == "0 failed\n"


def test_progress_is_shown_on_a_terminal_and_ctrl_c_works():
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with subprocess.Popen([DOWSE, "flame", "-o", "out.folded", BUSY, "forever"], stdin=terminal, stdout=terminal,
                          stderr=terminal, start_new_session=True,
                          preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) as process:
        shown = b""
        while not re.search(rb"s, [1-9]\d* samples", shown) and select.select([screen], [], [], TIMEOUT_S)[0]:
            shown += os.read(screen, 4096)
        os.write(screen, b"\x03")
        assert process.wait(TIMEOUT_S) == 128 + signal.SIGINT
    os.close(screen)
    os.close(terminal)
    assert b" samples" in shown
    assert weight(FIRST) > 0


def test_no_samples_is_explained_and_keeps_the_old_output():
    Path("out.folded").write_text("old 1\n")
    assert "no samples: true ended after" in flame("-F", 1, "true", status=1).stderr
    with started("sh", "-c", "echo ready; read line", stdin=subprocess.PIPE) as idle:
        idle.stdout.readline()
        assert "use --off-cpu" in flame("-F", 1, "-p", idle.pid, "-d", "0.1", status=1).stderr
    assert read_stacks() == {"old": 1}


def test_an_output_that_cannot_be_written_is_an_error():
    result = dowse("flame", "-o", "missing/out.svg", "echo", "ran", status=1)
    assert (result.stdout, "missing/out.svg" in result.stderr) == ("", True)
    assert "No space left" in dowse("flame", "-o", "/dev/full", BUSY, "first", status=1).stderr


@pytest.mark.parametrize("arguments, status, message", [
    ("", 2, "name a command"),
    ("-p 1x", 2, "'1x' is not a process id"),
    ("-p 2147483647 true", 2, "not both"),
    ("-p 2147483647", 1, "pid 2147483647: No such process"),
    ("--wakers true", 2, "needs --off-cpu or --wall"),
    ("--wall --off-cpu true", 2, "choose one of"),
    ("-F 0 true", 2, "-F"),
    ("--sampler pref true", 2, "no sampler called 'pref'"),
    ("--sampler ptrace --wall true", 1, "only time on the CPU"),
    ("-c record true", 2, "--perfdata"),
    ("--perfdata missing.data", 1, "cannot read missing.data"),
    ("--cwd missing true", 1, "cannot change to missing"),
    ("no-such-program", 1, "failed to execute no-such-program"),
])
def test_mistakes_are_named(arguments, status, message):
    assert message in dowse("flame", *arguments.split(), status=status).stderr
    assert not Path("flamegraph.svg").exists()


@needs_root
@pytest.mark.parametrize("locked_bytes", [0, 8 << 20])
def test_an_ordinary_user_gets_the_best_sampler_that_is_allowed(public, locked_bytes):
    def limit():
        hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (locked_bytes if hard < 0 else min(locked_bytes, hard), hard))

    result = run("./dowse", "flame", "-o", "out.folded", "./flame-busy", "first", cwd=public, status=0,
                 preexec_fn=limit, **AS_NOBODY)
    assert f"sampling with {'perf events' if PARANOID <= 2 else 'ptrace'}" in result.stderr
    assert weight(FIRST, public / "out.folded") > 0


@needs_root
@each_sampler
def test_under_sudo_the_program_and_the_output_are_the_users(public, sampler):
    command = ["--sampler", sampler, "sh", "-c", "id -u; id -G; echo $HOME; ./flame-busy first"]
    environment = os.environ | {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
    assert flame(*command, cwd=public, env=environment).stdout.split() == [str(NOBODY), str(NOBODY), "/nonexistent"]
    assert (public / "out.folded").stat().st_uid == NOBODY
    assert weight(FIRST, public / "out.folded") > 0
    assert flame("--as-root", *command, cwd=public, env=environment).stdout.startswith("0\n")


@needs_root
@needs_perf
def test_a_setuid_program_keeps_its_user_and_is_explained():
    if os.statvfs(".").f_flag & os.ST_NOSUID:
        pytest.skip("needs a temporary folder that allows setuid")
    program = Path(shutil.copy("/usr/bin/id", "id")).resolve()
    os.chown(program, NOBODY, NOBODY)
    program.chmod(0o4755)
    result = flame("--sampler", "perf", "-F", 1, program, "-u", status=1)
    assert result.stdout == f"{NOBODY}\n"
    assert "setuid" in result.stderr


def test_root_goes_through_sudo_and_keeps_the_environment_and_streams(public):
    """The stand-in for sudo strips the environment and sets limits as the real one does, but grants nothing."""
    for name, text in [("sudo", 'echo "$@" > sudo.log; while [ "$1" != -- ]; do shift; done; shift; '
                                'ulimit -Sn 99; env -i "$@"'),
                       ("browser", 'echo "$1" > opened')]:
        (public / name).write_text(f"#!/bin/sh\n{text}\n")
        (public / name).chmod(0o755)
    environment = {"PATH": f"{public}:/usr/bin:/bin", "SECRET": "a b\nc", "BROWSER": "browser"}
    result = run("./dowse", "flame", "--open", "--root=-k -n", "--", "sh", "-c",
                 'cat; echo "$SECRET"; ulimit -Sn; flame-busy first 7', input="in\n", cwd=public, env=environment,
                 status=7, **(AS_NOBODY if os.geteuid() == 0 else {}))
    assert result.stdout == f"in\na b\nc\n{resource.getrlimit(resource.RLIMIT_NOFILE)[0]}\n"
    assert (public / "sudo.log").read_text().startswith(f"-k -n -- {public}/dowse flame")
    assert "a b" not in (public / "sudo.log").read_text()
    assert (public / "flamegraph.svg").exists()


@needs_perf
def test_perf_data_is_drawn():
    run("perf", "record", "-N", "-e", "cpu-clock:u", "-g", "-o", "recorded", BUSY, "first", status=0)
    flame("--perfdata", "recorded", "--no-inline")
    assert weight("^flame-busy;.*first") > 0
    flame("--perfdata", "recorded", "--lines")
    assert weight(r"\(busy\.c:\d+\)") > 0
    assert "--event may be cpu-clock" in flame("--perfdata", "recorded", "--event", "cycles", status=1).stderr
    Path("junk").write_text("no recording")
    assert "perf script could not read junk" in flame("--perfdata", "junk", status=1).stderr


@needs_bpf
def test_a_probe_counts_its_stacks_in_children_too():
    result = flame("--probe", "syscall::write:entry /arg2 == 1/", "sh", "-c", f"{BUSY} writes; echo end; exit 3",
                   status=3)
    assert result.stdout == "." * 25 + "end\n"
    assert weight("^flame-busy;_start;.*;main;first_writer;write") == weight("") == 25
    assert re.search("25 events.*, 0 lost, 0 cut", result.stderr)
    assert ", 0 lost, 25 cut" in flame("--probe", "syscall::write:entry /arg2 == 1/", "--max-depth", 2, BUSY,
                                       "writes").stderr


@needs_bpf
def test_a_probe_has_lines_too():
    flame("--probe", "syscall::write:entry /arg2 == 1/", "--lines", BUSY, "writes")
    assert weight(r";_start.*;first_writer \(\S*busy.c:\d+\);") == 25


@needs_bpf
def test_a_probe_can_watch_a_running_process_for_a_time():
    with started(BUSY, "forever") as busy:
        busy.stdout.readline()
        flame("--probe", "syscall::clock_gettime:entry", "-p", busy.pid, "--duration", "0.5")
        assert busy.poll() is None
    assert weight(FIRST) == weight("") > 0


@needs_bpf
def test_a_misspelt_probe_gets_a_suggestion_and_runs_nothing():
    result = flame("--probe", "syscall::wirte:entry", "echo", "ran", status=1)
    assert result.stdout == ""
    assert re.search("did you mean.*write", result.stderr, re.I)


@pytest.mark.parametrize("probe", ["", "BEGIN { exit(0); }", "BEGIN /1", "BEGIN /1/ {}"])
def test_a_probe_is_not_a_whole_program(probe):
    assert "takes a probe description" in flame("--probe", probe, "true", status=2).stderr


@needs_namespaces
@each_sampler
def test_the_targets_mount_namespace_gives_the_names(sampler):
    shutil.copy("/bin/true", "program")
    shutil.copy(BUSY, "inner")
    flame("--sampler", sampler, "unshare", "-mpf", "sh", "-c", "mount --bind inner program && ./program first first")
    assert weight("^program;_start;.*;main;first") > 0


@needs_namespaces
@each_sampler
def test_dowse_works_in_a_pid_namespace_that_has_its_own_proc(sampler):
    command = [DOWSE, "flame", "--sampler", sampler, "-o", "out.folded", BUSY, "first"]
    assert "another pid namespace" in run("unshare", "-pf", *command, status=1).stderr
    run("unshare", "-pf", "--mount-proc", *command, status=0)
    assert weight(FIRST) > 0


@pytest.mark.guest_only
@pytest.mark.parametrize("how", [pytest.param("--sampler=perf", marks=pytest.mark.one_cpu),
                                 "--probe=syscall::clock_gettime:entry"])
def test_the_whole_system_includes_other_processes(how):
    with started(BUSY, "forever") as busy:
        busy.stdout.readline()
        flame("--all", how, "-F", 99, "--duration", 2)
    assert weight("^flame-busy;_start;.*;main;forever;first") > 0


@pytest.mark.guest_only
@pytest.mark.one_cpu
def test_ptrace_is_what_is_left_at_debians_paranoia(public):
    setting = Path("/proc/sys/kernel/perf_event_paranoid")
    for level, sampler in (2, "perf events"), (3, "ptrace"):
        setting.write_text(str(level))
        try:
            result = run("./dowse", "flame", "-F", 200, "./flame-busy", "first", cwd=public, status=0, **AS_NOBODY)
        finally:
            setting.write_text(str(PARANOID))
        assert f"sampling with {sampler}" in result.stderr
        assert {"_start", "first"} <= set(re.findall(r"<title>(\w+) \(", (public / "flamegraph.svg").read_text()))

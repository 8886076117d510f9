"""Whom the BPF sampler takes for its targets, and that it leaves all others alone."""
import os
import shutil

import pytest
from bpf_events import MS, RATE, SCENES, WORK, Recording, attached, children_of, ready, record, report_in, roles_in
from machine.working import go_on, started
from support import CAP_SYS_ADMIN, IN_GUEST, dowse, has_capability, needs_bpf, run

pytestmark = needs_bpf
needs_admin = pytest.mark.skipif(not has_capability(CAP_SYS_ADMIN), reason="needs CAP_SYS_ADMIN, to choose pids")
each_mode = pytest.mark.parametrize("mode", [[], ["--off-cpu"], ["--wall"]], ids=["on-cpu", "off-cpu", "wall"])
NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc"]
NOBODY = 65534


@each_mode
def test_the_stack_of_a_bystander_is_never_read(tmp_path, mode):
    """Each process has a watchpoint on its own stack. The target's shows that a walk would set it off."""
    with started(SCENES, "watched") as target, started(SCENES, "watched") as bystander:
        greeting = target.stdout.readline()
        if greeting.startswith("no watchpoint"):
            pytest.skip(f"needs hardware watchpoints: {greeting}")
        assert greeting == bystander.stdout.readline() == "ready\n"
        with attached(tmp_path, target, *mode) as flame:
            go_on(bystander)
            assert int(bystander.stdout.readline()) == 0
            go_on(target)
            assert int(target.stdout.readline()) >= 10
            flame.profile()
    assert {event.pid for event in Recording(tmp_path).events} == {target.pid}


@needs_admin
@pytest.mark.guest
def test_a_stranger_with_the_pid_of_a_dead_target_is_left_alone(tmp_path):
    with ready(SCENES, "bereaved") as target, attached(tmp_path, target, "--wall") as flame:
        go_on(target)
        child = int(target.stdout.readline())
        run(SCENES, "heir", child, status=0)
        go_on(target)
        flame.profile()
    assert {event.name for event in Recording(tmp_path).threads[child]} == {SCENES.name}


@each_mode
def test_a_command_is_sampled_from_its_exec(tmp_path, mode):
    recording = record(tmp_path, *mode, "-F", 20000, SCENES, "two-bursts", 5)
    assert {event.name for event in recording.events} == {SCENES.name}


@needs_admin
@pytest.mark.guest
@pytest.mark.parametrize("under", [[], NAMESPACE], ids=["first", "nested"])
def test_ids_are_those_of_dowse_s_namespace_to_a_thread_s_last_moment(tmp_path, under):
    recording = record(tmp_path, "-F", RATE if IN_GUEST else 20000, SCENES, "lives", 200, under=under)
    roles = roles_in(recording.stdout)
    pid, cpu = roles[0].pid, roles[0].cpu
    assert {event.pid for event in recording.events} == {pid}
    assert set(recording.threads) <= {pid} | {role.tid for role in roles}
    for role in roles:
        seen = {(event.name, event.cpu) for event in recording.threads[role.tid] if event.end > role.start}
        # The kernel writes a new name over the old in place, and a sample can come in the middle of that.
        names = {role.name[:done] + SCENES.name[done:] for done in range(len(role.name) + 1)} | {role.name}
        assert seen <= {(name, cpu) for name in names}
        assert (role.name, cpu) in seen or role.name not in ("spinner", "rival")


@needs_admin
def test_a_target_in_a_namespace_of_its_own_has_the_ids_that_dowse_sees(tmp_path):
    with ready(*NAMESPACE, SCENES, "bereaved") as target, attached(tmp_path, target, "--wall") as flame:
        inner, = children_of(target.pid)
        target.communicate("\n\n")
        flame.profile()
    pids = {event.pid for event in Recording(tmp_path).events}
    assert {target.pid, inner} < pids and len(pids) == 3 and not pids & {0, 1, 2}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to make a setuid program")
def test_a_setuid_child_is_sampled_with_whole_stacks(public):
    if os.statvfs(public).f_flag & os.ST_NOSUID:
        pytest.skip("needs a temporary folder that allows setuid")
    program = shutil.copy(WORK, public)
    os.chown(program, NOBODY, NOBODY)
    os.chmod(program, 0o4755)
    recording = record(public, "-F", 4999, "sh", "-c", f"{program} long 400; true")
    steady_ns = report_in(recording.stdout)["steady"]
    assert recording.profile.weight("steady_thread") / 4999 == pytest.approx(steady_ns / 1e9, rel=0.05)


@pytest.mark.parametrize("shape, size", [("short", 300), ("storm", 300), ("shell", 400), ("ignored", 300)])
def test_the_cpu_time_is_the_kernel_s_even_with_no_samples_to_speak_of(tmp_path, shape, size):
    recording = record(tmp_path, "--wall", "-F", 1, WORK, shape, size)
    assert recording.cpu_ns == pytest.approx(report_in(recording.stdout)["total"], rel=0.05)


def test_the_cpu_time_of_a_running_process_is_only_that_of_the_recording(tmp_path):
    with ready(WORK, "long", 400, "wait") as target, attached(tmp_path, target) as flame:
        report = report_in(target.communicate("\n")[0])
        flame.profile()
    assert Recording(tmp_path).cpu_ns == pytest.approx(report["total"], abs=10 * MS)


@pytest.mark.guest
@each_mode
@pytest.mark.parametrize("flags, count", [([], 4), (["--no-children"], 1)], ids=["children", "no-children"])
def test_existing_descendants(tmp_path, mode, flags, count):
    with ready(WORK, "prefork", 200, "wait") as target, attached(tmp_path, target, *mode, *flags) as flame:
        target.communicate("\n")
        flame.profile()
    pids = {event.pid for event in Recording(tmp_path).events}
    assert target.pid in pids and len(pids) == count


@each_mode
def test_no_children_leaves_out_new_ones_and_keeps_threads(tmp_path, mode):
    recording = record(tmp_path, *mode, "--no-children", "sh", "-c", f"{WORK} storm 50; exec {WORK} long 50")
    assert len({event.pid for event in recording.events}) == 1 and len(recording.threads) > 1
    assert "child" not in {event.name for event in recording.events}


@pytest.mark.parametrize("flags", [[], ["--no-children"]], ids=["children", "no-children"])
def test_a_probe_counts_in_existing_descendants(tmp_path, flags):
    output = tmp_path / "out.folded"
    with ready(SCENES, "askers") as target:
        dowse("flame", "--probe", "syscall::getppid:entry", *flags, "-p", target.pid, "-d", "500ms", "-o", output)
    names = {line.split(";")[0] for line in output.read_text().splitlines()}
    assert names == {SCENES.name} | (set() if flags else {"worker"})


@pytest.mark.guest
def test_no_child_that_is_forked_while_dowse_starts_is_missed(tmp_path):
    with ready(SCENES, "dynasty", 300) as target, attached(tmp_path, target, "--off-cpu") as flame:
        go_on(target)
        children = set(map(int, target.stdout.read().split()))
        flame.profile()
    assert set(Recording(tmp_path).threads) == children | {target.pid}


def test_dowse_leaves_itself_out_when_it_is_a_descendant(tmp_path):
    recording = record(tmp_path, "--wall", "-d", "100ms", under=["sh", "-c", '"$@" -p $$; exit', "sh"])
    assert {event.name for event in recording.events} == {"sh"}

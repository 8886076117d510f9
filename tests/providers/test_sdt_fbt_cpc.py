"""The sdt, fbt and cpc providers."""
import errno
import platform
import re
from pathlib import Path

import pytest

from scenes import SCENES, guest_without_kprobes, listed, trace
from support import CAP_SYS_ADMIN, dowse, has_capability, needs_bpf

EVENT_SOURCES = Path("/sys/bus/event_source/devices")


@needs_bpf
@pytest.mark.guest
def test_tracepoints_have_typed_arguments():
    traced = trace(r"""
        sdt:::signal_generate /pid == $target && args[2] == curthread/ {
            printf("signal %d %d %s %s\n", args[0], args[3], stringof(args[2]->comm), probemod);
            @stacks[ustack()] = count(); }
        END { printa("stack %@d%k", @stacks); }""", "signals")
    assert traced.rows("signal") == [[number, 1, "scenes", "vmlinux"] for number in [10] * 5 + [12]]
    assert traced.count_below("stack", "scene_signals", "main") == 6


def test_tracepoints_are_listed_with_their_types():
    assert len(listed("-P", "sdt")) > 300
    assert re.findall(r"args\[\d\]: (.*)", dowse("-lv", "-n", "sdt:::sched_switch").stdout) == [
        "bool", "struct task_struct *", "struct task_struct *", "unsigned int"]


@pytest.mark.skipif(not has_capability(CAP_SYS_ADMIN), reason="needs CAP_SYS_ADMIN, to open tracefs")
def test_a_subsystem_may_stand_for_the_module():
    mounts = Path("/proc/self/mounts").read_text()
    assert sorted(listed("-n", "sdt:signal::")) == [("sdt", "vmlinux", "signal_deliver"),
                                                    ("sdt", "vmlinux", "signal_generate")]
    assert "neither a kernel module nor a subsystem" in dowse("-n", "sdt:nonesuch::", status=1).stderr
    assert Path("/proc/self/mounts").read_text() == mounts


FBT_SCRIPT = r"""
    fbt::vfs_write:entry /pid == $target/ {
        @calls = count(); @asked = sum(args[2]); @names[stringof(args[0]->f_path.dentry->d_name.name)] = count();
        @user[ustack()] = count(); @kernel[stack()] = count(); @callers[func(caller), stackdepth] = count(); }
    fbt::vfs_write:return /pid == $target/ { @written = sum(args[1]); @after[ustack()] = count();
        @kernel[stack()] = count(); @callers[func(caller), stackdepth] = count(); }
    fbt::do_sys_openat2:return /pid == $target && args[1] < 0/ { printf("failed %d\n", args[1]); }
    END {
        printa("total %@d %@d %@d\n", @calls, @asked, @written); printa("name %s %@d\n", @names);
        printa("caller %a %d %@d\n", @callers);
        printa("user %@d%k", @user); printa("after %@d%k", @after); printa("kernel %@d%k", @kernel);
    }"""


@pytest.mark.guest_only
@pytest.mark.parametrize("crowd", ["", "fbt::ext4_[bc]*:entry /0/ {}"], ids=["few", "many"])
def test_kernel_functions(crowd):
    """On x86-64 a few functions get fentry, and many get kprobes. arm64 has only kprobes."""
    traced = trace(crowd + FBT_SCRIPT, "calls")
    assert traced.rows("total") == [[1000, 500500, 500500]]
    assert traced.rows("name") == [["null", 1000]]
    assert traced.rows("failed")[-1] == [-errno.ENOENT]
    assert traced.count_below("user", "write_many", "scene_calls", "main") == 1000
    assert traced.count_below("after", "write_many", "scene_calls", "main") == 1000
    stacks = traced.stacks("kernel")
    assert sum(count for count, frames in stacks if frames[:2] == ["vfs_write", "ksys_write"]) == 2000, stacks
    assert traced.rows("caller") == [["vmlinux`ksys_write", len(stacks[0][1]), 2000]]


@pytest.mark.guest_only
def test_kernel_functions_are_listed_with_their_types():
    assert re.findall(r"args\[\d\]: (.*)", dowse("-lv", "-n", "fbt::vfs_read:").stdout) == [
        "struct file *", "char *", "size_t", "loff_t *", "int", "ssize_t"]


@pytest.mark.guest_only
def test_without_kprobes_fbt_uses_fentry_or_says_that_it_has_neither():
    with guest_without_kprobes():
        done = dowse("-qn", "fbt::vfs_write:entry /pid == $target/ { @ = count(); }", "-c", f"{SCENES} calls",
                     status=None)
    if platform.machine() == "x86_64":
        assert done.stdout.split() == ["1000"]
    else:
        assert done.returncode == 1 and "this kernel allows neither fentry nor kprobes" in done.stderr


@needs_bpf
def test_fbt_has_probes_or_says_why_not():
    done = dowse("-l", "-n", "fbt::vfs_read:entry", status=None)
    if "vfs_read" not in done.stdout:
        assert not (EVENT_SOURCES / "kprobe").exists()
        assert "this kernel allows neither fentry nor kprobes" in done.stderr


@needs_bpf
@pytest.mark.guest
def test_software_counter():
    traced = trace(r"""
        syscall::madvise:entry /pid == $target/ { self->counting = 1; }
        cpc:::page_faults-user-1 /self->counting/ { @stacks[ustack()] = count(); @pcs[arg0, arg1 != 0] = count(); }
        END { printa("stack %@d%k", @stacks); printa("pc %d %d\n", @pcs); }""", "faults")
    assert traced.count_below("stack", "scene_faults", "main") == 64, traced.stdout
    assert traced.rows("pc") == [[0, 1]]


@needs_bpf
@pytest.mark.guest
def test_hardware_counter_fires_or_says_there_is_no_pmu():
    done = dowse("-q", "-n", 'cpc:::cycles-all-100000 /pid == $target/ { @ = count(); }', "-c", f"{SCENES} calls",
                 status=None)
    if done.returncode == 0:
        assert int(done.stdout) > 0
    else:
        assert "no PMU" in done.stderr and "cpu_clock" in done.stderr


@pytest.mark.parametrize("name, reason", [
    ("cpu_clock-all-10", "must be at least 200000"),
    ("page_faults-all-0", "must be at least 1"),
    ("page_faults-sometimes-1", "EVENT-MODE-COUNT"),
    ("page_faults-all-1x", "EVENT-MODE-COUNT"),
    ("page_faults-all-99999999999999999999", "EVENT-MODE-COUNT"),
    ("nonesuch", "EVENT-MODE-COUNT"),
])
def test_bad_counter_names(name, reason):
    assert reason in dowse("-e", "-n", f"cpc:::{name}", status=1).stderr

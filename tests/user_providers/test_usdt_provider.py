"""USDT probes: arguments, semaphores, and which processes and libraries a description covers."""
import os
import re
import shutil
import sys
import time
from pathlib import Path

import pytest

from support import DOWSE, FIXTURES, TIMEOUT_S, dowse, needs_bpf, run
from tracing import NOTES, PLUGIN, PUPPET, counts, finish, lines, running, started, tell, tell_until_seen, trace, tracer

pytestmark = needs_bpf
guest = pytest.mark.guest
HERE = Path(__file__).parent
PRINT_PID = '{ printf("%d\\n", pid); }'


def print_arguments(description, count):
    return f'{description} {{ printf("{"%d " * count}\\n", {", ".join(f"args[{n}]" for n in range(count))}); }}'


def wait_until_off(puppet):
    """The kernel may finish with a killed tracer's probes after the tracer has been reaped."""
    deadline = time.monotonic() + TIMEOUT_S
    while tell(puppet, "") != "off":
        assert time.monotonic() < deadline
        time.sleep(0.01)


@guest
def test_every_form_of_argument():
    script = print_arguments("forms$target:::memory", 6) + print_arguments("forms$target:::parts", 8)
    assert lines(script, NOTES) == ["10 -20 -40 30 50 -20", "-104 135 -30824 2238089112 -2 254 -7 16"]


@guest
def test_twelve_arguments_of_mixed_width_and_sign():
    expected = "-100 200 -30000 60000 -2000000000 4000000000 -9000000000000 9000000000000000000 -9 250 -11 12000000000"
    assert lines(print_arguments("made$target:::twelve", 12), FIXTURES / "made-static") == [expected]
    untyped = re.sub(r"args\[(\d+)\]", r"arg\1", print_arguments("made$target:::twelve", 12))
    assert lines(untyped, FIXTURES / "made-runtime", "-Z") == [expected]


def test_an_unknown_form_is_refused_by_name_only_if_it_is_used():
    assert lines("forms$target:::unreadable { trace(arg0); }", NOTES) == ["3"]
    refusal = trace("forms$target:::unreadable { trace(arg1); }", NOTES, status=1).stderr
    assert re.search(r"unreadable: cannot read arg1, which is 8f@(%xmm0|d0)", refusal)


def test_each_site_has_its_own_semaphore_and_arguments():
    assert lines('left$target:::shared-name { printf("%d %d\\n", arg0, arg1); }', NOTES) == ["1 0", "2 20"]


def test_providers_that_share_a_probe_name_stay_apart(tmp_path):
    program = shutil.copy(NOTES, tmp_path / "no-such-provider")
    assert lines("right2$target:no-such-provider:several_sites:shared__name { trace(arg0); }", program) == ["3"]
    assert sorted(counts("*$target:::shared-name", program, key="probeprov").values()) == [1, 2]
    assert counts("left:::shared-name", program) == {"several_sites shared-name": 2}
    assert counts(":::shared-name", program) == {"several_sites shared-name": 3}


def test_listing_shows_the_types():
    listing = dowse("-lvn", f"forms:{NOTES}::parts").stdout
    assert re.search(r"forms +\S*user-notes +forms parts", listing)
    assert re.findall(r"args\[\d\]: (\w+)", listing)[:4] == ["int8_t", "uint8_t", "int16_t", "uint32_t"]


def test_the_latency_of_a_pair():
    script = ("dowsepuppet$target:::start { self->t = timestamp; }"
              "dowsepuppet$target:::done /self->t/ { @ns[execname] = quantize(timestamp - self->t); }")
    output = trace(script, f"{PUPPET} tick tick tick").stdout
    buckets = {int(value): int(count) for value, count in re.findall(r"(\d+) \|[@ ]*(\d+)", output) if int(count)}
    assert "user-puppet" in output
    assert sum(buckets.values()) == 3
    assert min(buckets) >= 524288


@guest
def test_a_semaphore_counts_its_tracers_and_falls_when_the_last_is_killed():
    with running(PUPPET) as puppet, running(PUPPET) as bystander:
        script = f"dowsepuppet$target:::start {PRINT_PID}"
        with tracer(script, "-p", puppet.pid) as last:
            with tracer(script, "-p", puppet.pid) as first:
                assert (tell(puppet, "tick"), tell(bystander, "tick")) == ("on", "off")
                assert finish(first) == [str(puppet.pid)]
            assert tell(puppet, "") == "on"
            last.kill()
        wait_until_off(puppet)


@guest
def test_a_later_library_is_probed_before_its_constructor():
    script = 'dowseplugin$target:::work { printf("%d\\n", arg0); }'
    assert lines(script, f"{PUPPET} load={PLUGIN}", "-Z") == ["-1", "5"]
    assert lines(script.replace(":::", f":{PLUGIN}::"), f"{PUPPET} load={PLUGIN}") == ["-1", "5"]


@guest
def test_a_running_process_gains_libraries_and_providers():
    script = ('dowseplugin$target:::work, dowselate$target:::ready'
              '/arg0 > 0 && !seen[arg0]++/ { printf("%d\\n", arg0); }')
    with running(PUPPET) as puppet, tracer(script, "-Z", "-p", puppet.pid) as tracing:
        assert tell_until_seen(tracing, puppet, f"load={PLUGIN}") == "5"
        for number in "1", "2":
            tell(puppet, "provide")
            assert tell_until_seen(tracing, puppet, "ready") == number


@pytest.mark.parametrize("probe, option, order, loss", [
    ("dowsepuppet$target:::start", "-xfollowchildren", "fork", "new children of pid"),
    ("dowsepuppet$target:::start", "-xfollowchildren", "spawn", "new children of pid"),
    (f"dowsepuppet$target:{PUPPET}::start", "-xfollowchildren", "fork", "new children of pid"),
    ("dowseplugin$target:::work", "-Z", f"load={PLUGIN}", f"{PLUGIN.name} was loaded before"),
    ("dowsepuppet$target:::start", "-xfollowchildren", f"load={PLUGIN}", None),
    ("dowsepuppet$target:::start", "-Z", "fork", None),
    ("dowseplugin$target:::work", "-xfollowchildren", "fork", None),
    (f"dowseplugin$target:{PLUGIN}::work", "-Z", f"load={PLUGIN}", None),
], ids=["fork", "spawn", "fork-by-path", "library", "other-library", "unfollowed", "no-probes", "library-by-path"])
def test_code_that_is_ahead_of_its_probes_is_a_loss(probe, option, order, loss, capfd):
    script = f"{probe} {{ seen = 1; }} END {{ trace(lost()); }}"
    with running(PUPPET) as puppet, tracer(script, option, "-p", puppet.pid) as tracing:
        tell(puppet, order)
        assert finish(tracing) == ["1" if loss else "0"]
    errors = capfd.readouterr().err
    assert errors.startswith(f"dowse: {loss}") if loss else not errors


def test_a_provider_made_at_run_time_is_in_no_folder():
    with running(PUPPET) as puppet:
        tell(puppet, "provide")
        [file] = [link for link in Path(f"/proc/{puppet.pid}/fd").iterdir() if "dowselate" in str(link.readlink())]
        assert file.stat().st_nlink == 0


@guest
def test_children_are_followed_only_when_asked():
    script = 'dowsepuppet$target:::start, pid$target::tick:entry { @[pid] = count(); } END { printa("%@d\\n", @); }'
    assert lines(script, f"{PUPPET} fork spawn tick") == ["2"]
    assert lines(script, f"{PUPPET} fork spawn tick", "-x", "followchildren") == ["2"] * 3
    assert lines(script, f"/bin/sh -c '{PUPPET} tick; {PUPPET} fork spawn; true'", "-x", "followchildren") == ["2"] * 3


def test_children_are_followed_after_the_first_thread_has_exited():
    script = "dowsepuppet$target:::start { trace(probename); }"
    assert lines(script, f"{PUPPET} alone fork", "-x", "followchildren") == ["start"]


def test_a_process_without_its_first_thread_is_warned_of():
    with started(PUPPET, "alone") as puppet:
        tell(puppet, "")
        while ") Z " not in Path(f"/proc/{puppet.pid}/stat").read_text():
            tell(puppet, "tick")
        assert "first thread" in dowse("-ln", "dowsepuppet$target:::start", "-p", puppet.pid).stderr


def test_the_children_of_a_running_process_are_followed():
    with started("/bin/sh", "-c", f"{PUPPET}; true") as shell:
        tell(shell, "")
        with tracer("dowsepuppet$target:::start { trace(execname); }", "-xfollowchildren", "-p", shell.pid) as tracing:
            tell(shell, "tick")
            assert finish(tracing) == ["user-puppet"]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give up all but two capabilities")
def test_two_capabilities_are_enough_where_the_kernel_has_uprobe_multi():
    result = run("setpriv", "--bounding-set=-all,+bpf,+perfmon", DOWSE, "-Zqn",
                 "dowselate$target:::ready { trace(arg0); }", "-c", f"{PUPPET} provide ready")
    if b"bpf_uprobe_multi_link" in Path("/sys/kernel/btf/vmlinux").read_bytes():
        assert result.stdout.split() == ["1"], result.stderr
    else:
        assert "only with CAP_SYS_ADMIN" in result.stderr


def test_a_program_that_has_not_started_is_probed_by_its_path(tmp_path):
    program = shutil.copy(PUPPET, tmp_path / "with-hyphen")
    with tracer(f"dowsepuppet:{program}::start {PRINT_PID}") as tracing:
        run(program, "tick", "fork", "spawn", status=0)
        assert len(set(finish(tracing))) == 3


@pytest.mark.parametrize("wrapper", [["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"],
                                     pytest.param([], marks=pytest.mark.guest_only)])
def test_every_process_present_and_future(wrapper, tmp_path):
    for fixture in PUPPET, PLUGIN:
        shutil.copy(fixture, tmp_path)
    run(*wrapper, sys.executable, "-B", HERE / "every_process.py", tmp_path, status=0,
        env={"PYTHONPATH": str(HERE.parent), "DOWSE_BUILD": str(DOWSE.parent)})


class TestAPageThatIsMappedTwice:
    @pytest.fixture
    def program(self, tmp_path):
        run("gcc", "-O2", "-fuse-ld=lld", HERE / "shared_page.c", "-o", tmp_path / "shared-page", status=0)
        return tmp_path / "shared-page"

    def test_before_the_program_starts_the_semaphore_is_left_alone(self, program):
        with tracer(f"sharedpage:{program}::hit {{ trace(probename); }}") as tracing:
            assert run(program).stdout == "0 0\n"
            assert finish(tracing) == ["hit"]
        assert "mapped twice" in dowse("-n", f"sharedpage:{program}::hit, BEGIN {{ exit(0); }}").stderr

    def test_once_it_is_relocated_the_semaphore_works(self, program):
        assert lines("sharedpage$target:::hit { this->unused = 1; }", program) == ["1 0"]

"""Chooses the tests that belong on this machine, and ends the run with one line of totals."""
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from support import DOWSE, IN_GUEST

pytest.register_assert_rewrite("tools.allocs_checks")

# A run under nohup, or in a script's background, ignores these, and so would the programs that tests send them to.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGTSTP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def keep_to_one_cpu(request):
    """A guest's CPUs take turns of 100 ms, so a sampler in user space would sleep through a target on the other one."""
    cpus = os.sched_getaffinity(0)
    if IN_GUEST and request.node.get_closest_marker("one_cpu"):
        os.sched_setaffinity(0, {min(cpus)})
    yield
    os.sched_setaffinity(0, cpus)


@pytest.fixture(autouse=True)
def keep_the_usual_sample_rate():
    """An emulated counter's interrupts are so slow that the kernel lowers this limit, and throttles later tests."""
    if IN_GUEST:
        Path("/proc/sys/kernel/perf_event_max_sample_rate").write_text("100000")


@pytest.fixture
def public():
    """A folder with a copy of dowse, for a user who may not be able to reach the build."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        shutil.copy(DOWSE, name)
        yield Path(name)


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: bool(item.get_closest_marker("last")))
    if not IN_GUEST:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("guest_only")])
        items[:] = [item for item in items if not item.get_closest_marker("guest_only")]


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, errors, skipped = (len(reporter.stats.get(kind, []))
                                           for kind in ("passed", "failed", "error", "skipped"))
        print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")

"""The async provider with many tasks, on the newest tokio under LTO, and with line tables alone."""
from async_rust.building import NEWEST, program
from async_rust.test_provider import Trace, provider
from support import dowse, needs_bpf

pytestmark = needs_bpf


def test_a_hundred_thousand_live_tasks():
    trace = Trace(provider(), "park", 2, 100_000)
    trace.assert_exact()
    assert trace.messages == ""


def test_the_newest_tokio_with_lto():
    Trace(program("provider", "tokio", release=NEWEST, profile="lto"), "stress", 2, 5000).assert_exact()


def test_line_tables_give_times_and_one_line_on_chains():
    path = program("provider", "tokio", flags=("-Cdebuginfo=line-tables-only",))
    trace = Trace(path, "stress", 2, 500)
    trace.assert_exact()
    assert trace.messages == ""
    messages = dowse("-qn", "async$target:::poll-done { @ = max(arg5); }", "-c", f"{path} rally 0 1").stderr
    assert len(messages.splitlines()) == 1 and "set debug = 2" in messages

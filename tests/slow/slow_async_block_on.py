"""block_on in other builds, where more or less of it is inlined, or less is known."""
from async_rust.building import NEWEST, program
from async_rust.test_block_on import REPEATING, SERVING, Report, check_parked
from support import needs_bpf

pytestmark = needs_bpf


def test_the_newest_crates_with_lto():
    """Where the optimiser keeps a future's state in a register, its chain is marked."""
    path = program("block_on", release=NEWEST, profile="lto")
    report = Report("--", path, *SERVING, *REPEATING)
    report.check_repeats()
    marked = [scene for scene, name in SERVING.items() if set(report.waits(name)) == {"[unreadable]"}]
    assert "on_tokio::multi_thread" not in marked and "on_tokio::current_thread" not in marked
    for scene in SERVING:
        report.check_times(scene)
        if scene not in marked:
            report.check_chains(scene)
    check_parked(path, "on_tokio::multi_thread")


def test_no_optimisation():
    report = Report("--", program("block_on", flags=("-Copt-level=0",)), *SERVING, *REPEATING)
    report.check_repeats()
    for scene in SERVING:
        report.check_times(scene)
        report.check_chains(scene)


def test_symbols_alone_show_tokios_main_and_say_that_others_are_missing():
    flags = ("-Csymbol-mangling-version=v0", "-Cdebuginfo=0", "-Cstrip=debuginfo")
    report = Report("--", program("hello", flags=flags))
    assert list(report.block_ons) == ["hello::main"] and report.counts("hello::main") == [1, 1, 0, 2]
    task, = (row for row in report.found["tasks"] if row["name"] == "hello::handle")
    main = report.block_ons["hello::main"]
    assert main["waiting_ns"] + main["busy_ns"] >= 0.95 * task["waiting_ns"] and main["waiting_ns"] > 0
    assert sum("only some of its calls are shown as tasks" in line for line in report.messages) == 1

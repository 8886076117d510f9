"""Spawns, polls and ends are all seen, however a program was built."""
from async_rust.building import NEWEST, program
from async_rust.test_smol import EXECUTORS, Trace
from support import needs_bpf

pytestmark = needs_bpf


def test_the_newest_crates_under_stress_with_lto_and_no_debug_information():
    path = program("lifecycles", *EXECUTORS, release=NEWEST, profile="lto",
                   flags=("-Csymbol-mangling-version=v0", "-Cdebuginfo=0"))
    Trace(path, rounds=3000).assert_exact(catches_panics=True)


def test_no_optimisation():
    racing = ("on_smol::spin", "on_smol::brief", "on_async_std::parked")
    Trace(program("lifecycles", *EXECUTORS, flags=("-Copt-level=0",))).assert_exact(racing=racing)


def test_the_smallest_code_which_copies_a_task_with_one_repeated_instruction():
    path = program("lifecycles", "tokio", release=NEWEST, flags=("-Copt-level=z", "-Cdebuginfo=1"))
    Trace(path).assert_exact(kinds=6)

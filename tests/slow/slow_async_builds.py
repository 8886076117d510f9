"""Spawns, polls and ends are all seen, however a program was built."""
from async_rust.building import NEWEST, program
from async_rust.test_smol import EXECUTORS, Trace
from support import needs_bpf

pytestmark = needs_bpf


def test_the_newest_crates_without_debug_information():
    flags = ("-Csymbol-mangling-version=v0", "-Cdebuginfo=0", "-Ccodegen-units=1", "-Copt-level=s")
    Trace(program("lifecycles", *EXECUTORS, release=NEWEST, flags=flags)).assert_exact(catches_panics=True)


def test_lto_under_stress():
    Trace(program("lifecycles", *EXECUTORS, profile="lto"), rounds=3000).assert_exact()


def test_no_optimisation():
    racing = ("on_smol::spin", "on_smol::brief", "on_async_std::parked")
    Trace(program("lifecycles", *EXECUTORS, flags=("-Copt-level=0",))).assert_exact(racing=racing)

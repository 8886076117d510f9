"""Chains of awaits with the newest crates and LTO, and through hyper."""
from async_rust.building import NEWEST, program
from async_rust.test_chains import EXPECTED, PLACE, SLEEP, by_scene, waits, without_lines
from support import needs_bpf

pytestmark = needs_bpf

DISPATCHER = "hyper::proto::h1::dispatch::Dispatcher"


def test_the_newest_crates_with_lto_and_v0_symbols():
    path = program("chains", release=NEWEST, profile="lto", flags=("-Csymbol-mangling-version=v0",))
    found = without_lines(by_scene(waits("--", path)))
    assert found["twins"] in [f"twins;[this or identical code];{name}" for name in ("Castor", "Pollux")]
    assert found == {**EXPECTED, "twins": found["twins"]}


def test_hyper_0_14():
    stacks = {PLACE.sub("", stack) for stack in waits("--", program("connections", "hyper"))}
    ends = "[idle connection]", "[sending the response]", f"connections::handle;connections::db_query;{SLEEP}"
    assert {stack for stack in stacks if stack.startswith("connections::serve")} == {
        f"connections::serve;{DISPATCHER};{end}" for end in ends}

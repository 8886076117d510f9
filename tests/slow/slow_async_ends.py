"""Destructors and block_in_place, where the code is not optimised, and on the newest crates."""
import pytest

from async_rust.building import NEWEST, program
from async_rust.test_ends import check_drops, check_in_place
from support import needs_bpf

pytestmark = needs_bpf


@pytest.mark.parametrize("build", [{"release": NEWEST}, {"flags": ("-Copt-level=0",)}], ids=["newest", "plain"])
def test_other_builds(tmp_path, build):
    path = program("ends", "tokio", "smol", **build)
    for executor in "tokio", "smol":
        check_drops(tmp_path, path, executor)
    check_in_place(tmp_path, path)

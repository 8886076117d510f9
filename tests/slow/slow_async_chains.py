"""Chains of awaits with the newest crates, and through hyper."""
import http.client
import subprocess
from urllib.parse import urlsplit

from async_rust.building import NEWEST, program, service
from async_rust.test_chains import EXPECTED, PLACE, SLEEP, by_scene, waits, without_lines
from support import needs_bpf

pytestmark = needs_bpf

DISPATCHER = "hyper::proto::h1::dispatch::Dispatcher"


def test_the_newest_crates_with_merged_functions_and_v0_symbols():
    path = program("chains", release=NEWEST, flags=("-Ccodegen-units=1", "-Csymbol-mangling-version=v0"))
    assert without_lines(by_scene(waits("--", path))) == EXPECTED


def test_hyper_0_14():
    stacks = {PLACE.sub("", stack) for stack in waits("--", program("connections", "hyper"))}
    ends = "[idle connection]", "[sending the response]", f"connections::handle;connections::db_query;{SLEEP}"
    assert {stack for stack in stacks if stack.startswith("connections::serve")} == {
        f"connections::serve;{DISPATCHER};{end}" for end in ends}


def test_an_idle_connection_to_axum_says_so():
    with subprocess.Popen([service()], stdout=subprocess.PIPE, text=True) as server:
        try:
            client = http.client.HTTPConnection(urlsplit(server.stdout.readline().strip()).netloc)
            client.request("GET", "/health")
            assert client.getresponse().read() == b"ok\n"
            stacks = [PLACE.sub("", stack) for stack in waits("-d", "0.3", "-p", server.pid)]
        finally:
            server.kill()
    assert [stack.split(";")[1:] for stack in stacks if "handle_connection" in stack] == [
        [DISPATCHER, "[idle connection]"]]

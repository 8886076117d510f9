"""A fresh clone, in a Debian 13 that has only apt and make, built with that system's own compilers and libraries."""
import platform
import re
import shutil

import pytest
from roots import inside, minimal_system, needs_root
from support import BUILD, ROOT, needs_bpf, run

pytestmark = needs_root

PERL_LOOP = "1 until (times)[0] > 0.3"
# The command says who it is, and then waits until dowse's mappings have been shown.
UNDER_SUDO = """mkfifo -m 666 started shown
SUDO_UID=1234 SUDO_GID=1234 ./dowse-static flame -- sh -c 'id; echo $HOME; : >started; : <shown' &
timeout 120 cat started; cat /proc/$!/maps; : >shown; wait
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    with minimal_system("trixie", tmp_path_factory.mktemp("trixie")) as folder:
        inside(folder, "apt-get", "install", "-y", "--no-install-recommends", "make")
        run("git", "clone", "--depth=1", ROOT.as_uri(), folder / "tmp/dowse", status=0)
        yield folder


def make(root, target):
    done = inside(root, "make", "-C", "dowse", target)
    assert run("git", "status", "--porcelain", cwd=root / "tmp/dowse", status=0).stdout == ""
    output = done.stdout + done.stderr
    assert re.findall(r".*(?:: warning: |: error: |CMake .*Warning).*", output) == []
    return output


@needs_bpf
def test_the_demo_has_whole_stacks_from_bpf(root):
    output = make(root, "demo")
    assert "sampling with BPF" in output and " 0 lost, 0 cut" in output
    graph = (root / "tmp/dowse/build/flamegraph.svg").read_text()
    assert "[truncated]" not in graph
    assert set(re.findall(r"<title>(\w+) \(", graph)) >= {"_start", "Py_BytesMain", "deflate", "lzma_code"}


def test_what_is_installed_needs_no_clone(root):
    make(root, "install")
    inside(root, "sh", "-ec", f"mv dowse away; trap 'mv away dowse' EXIT; dowse flame -- perl -e '{PERL_LOOP}'")
    assert "Perl_runops_standard" in (root / "tmp/flamegraph.svg").read_text()
    assert (root / "usr/local/share/man/man1/dowse-flame.1").exists()


def test_make_static(root):
    make(root, "static")
    for name in ["dowse-static"] + ["dowse-static-arm64"] * (platform.machine() == "x86_64"):
        assert "(NEEDED)" not in run("readelf", "--dynamic", root / "tmp/dowse/build" / name, status=0).stdout
    inside(root, "cc", "-g", "-O2", "-o", "program", "dowse/tests/install/program.c")
    inside(root, "dowse/build/dowse-static", "flame", "--lines", "-o", "lines.folded", "--", "./program")
    frames = re.findall(r";(\w+) \(program\.c:\d+\)", (root / "tmp/lines.folded").read_text())
    assert set(frames) >= {"main", "work", "spin"}


def test_a_static_dowse_from_elsewhere_finds_users_of_an_nss_module_without_loading_it(root):
    inside(root, "apt-get", "install", "-y", "--no-install-recommends", "libnss-extrausers")
    (root / "etc/nsswitch.conf").write_text("passwd: files extrausers\ngroup: files extrausers\n")
    (root / "var/lib/extrausers/passwd").write_text("ann:x:1234:1234::/home/ann:/bin/sh\n")
    (root / "var/lib/extrausers/group").write_text("ann:x:1234:\ncrew:x:2000:ann\n")
    shutil.copy(BUILD / "packages/dowse-static", root / "tmp")
    output = inside(root, "sh", "-ec", UNDER_SUDO).stdout
    assert "uid=1234(ann) gid=1234(ann) groups=1234(ann),2000(crew)\n/home/ann\n" in output
    assert set(re.findall(r" r-xp .* (/.*)", output)) == {"/tmp/dowse-static"}

"""Configure says in one line what is missing or too old. Old systems are this one, with stand-ins for some headers."""
import re
from pathlib import Path

import pytest
from support import ROOT, run

INCLUDE = Path("/usr/include")


def configure(folder, *options, status=1):
    """Returns the needs that it names."""
    messages = run("cmake", "-S", ROOT, "-B", folder / "build", "-GNinja", *options, status=status).stderr
    return re.findall(r"^ +dowse needs (.*)\.$", messages, re.MULTILINE)


def system_headers(folder, changes):
    """The option for a copy of /usr/include in which each name has the given text, or for None is gone."""
    include = folder / "usr/include"
    include.mkdir(parents=True)
    for entry in INCLUDE.iterdir():
        (include / entry.name).symlink_to(entry)
    for name, text in changes.items():
        path = include / name
        if path.parent.is_symlink():
            original = path.parent.readlink()
            path.parent.unlink()
            run("cp", "-rs", original.resolve(), path.parent, status=0)
        path.unlink(missing_ok=True)
        if text is not None:
            path.write_text(text)
    return f"-DCMAKE_C_FLAGS=-isysroot {folder}"


def edited(name, pattern, replacement):
    text, count = re.subn(pattern, replacement, (INCLUDE / name).read_text())
    assert count
    return {name: text}


def stand_in(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return folder / name


def test_every_old_library_is_named_at_once(tmp_path):
    old = {"bpf/libbpf_version.h": None,  # 0.5 had none.
           **edited("Zydis/Zydis.h", r"\(ZyanU64\)0x0004", "(ZyanU64)0x0003"),
           **edited("elfutils/version.h", r"(define _ELFUTILS_VERSION\s+)\d+", r"\g<1>186"),
           **edited("linux/bpf.h", r"\tBPF_MAP_TYPE_USER_RINGBUF,", ""),
           **edited("libiberty/demangle.h", "rust_demangle_callback", "rust_demangle_sym"),
           **edited("jansson.h", r"JANSSON_MAJOR_VERSION +2", "JANSSON_MAJOR_VERSION 1"), "unistr.h": None,
           "expat.h": None, "lzma.h": None, "zlib.h": None, "zstd.h": None}
    assert configure(tmp_path, system_headers(tmp_path, old)) == [
        "the headers of Linux 6.1 or later", "libbpf 1.1 or later", "libelf and libdw of elfutils 0.188 or later",
        "Zydis 4 or later", "libiberty of GCC 10 or binutils 2.34, or later", "expat 2 or later", "liblzma 5 or later",
        "Jansson 2.13 or later", "libunistring", "zlib 1.2 or later", "libzstd 1.4 or later"]


def test_an_upgrade_is_noticed(tmp_path):
    version = "#define LIBBPF_MAJOR_VERSION {}\n#define LIBBPF_MINOR_VERSION {}\n"
    headers = system_headers(tmp_path, {"bpf/libbpf_version.h": version.format(0, 8)})
    assert configure(tmp_path, headers) == ["libbpf 1.1 or later"]
    (tmp_path / "usr/include/bpf/libbpf_version.h").write_text(version.format(2, 0))
    assert configure(tmp_path, status=0) == []


def test_the_headers_of_an_old_llvm(tmp_path):
    (tmp_path / "llvm/Config").mkdir(parents=True)
    (tmp_path / "llvm/Config/llvm-config.h").write_text("#define LLVM_VERSION_MAJOR 14\n")
    (need,) = configure(tmp_path, f"-DDOWSE_LLVM_HEADERS={tmp_path}")
    assert need.startswith("the headers of LLVM 19 or later")
    assert configure(tmp_path, status=0) == []


def test_libiberty_may_have_no_folder(tmp_path):
    moved = {path.name: path.read_text() for path in (INCLUDE / "libiberty").glob("*.h")
             if path.stem in ("ansidecl", "demangle", "libiberty")}
    configure(tmp_path, system_headers(tmp_path, {"libiberty": None, **moved}), status=0)
    run("ninja", "-C", tmp_path / "build", f"{ROOT}/src/binary/symbol/demangle.c^", status=0)


@pytest.mark.parametrize("script", ["echo '#define __clang_major__ 13'", "exit 127"], ids=["old", "broken"])
def test_the_clang_for_bpf(tmp_path, script):
    (need,) = configure(tmp_path, f"-DDOWSE_CLANG={stand_in(tmp_path, 'clang', script)}")
    assert need.startswith("clang 14 or later for its BPF code")


def test_an_old_gcc(tmp_path):
    compiler = stand_in(tmp_path, "cc", 'exec gcc -U__GNUC__ -D__GNUC__=10 "$@"')
    (need,) = configure(tmp_path, f"-DCMAKE_C_COMPILER={compiler}")
    assert need.startswith(f"gcc 11 or later, and {compiler} is 10.")


def test_musl(tmp_path):
    (need,) = configure(tmp_path, "-DCMAKE_C_COMPILER=musl-gcc")
    assert need.startswith("glibc 2.34 or later") and "dowse-static" in need


def test_another_machine(tmp_path):
    assert configure(tmp_path, "-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=riscv64") == [
        "x86-64 or arm64, and this is riscv64"]


def test_a_missing_archive_stops_only_the_static_executable(tmp_path):
    configure(tmp_path, "-DDOWSE_ARCHIVE_Zydis=", status=0)
    assert re.search(r"dowse-static needs these, which are missing:.* libZydis\.a",
                     run("ninja", "-C", tmp_path / "build", "dowse-static", status=1).stdout)

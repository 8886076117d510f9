"""DWARF that is compressed or split must give the frames and lines that the same code gives with plain DWARF."""
import os
import random
import shutil

import pytest
from naming import HERE, ask, build, build_id, chains, functions, names
from support import run

SOURCES = [HERE / "second_unit.c", HERE / "subject.c"]


def every_address(program):
    return [address for name in ("elsewhere", "hidden", "main") for address in functions(program)[name]]


def build_units(folder, compiler, *flags):
    (folder / "objects").mkdir(parents=True)
    run(compiler, "-O2", "-g", *flags, "-c", *SOURCES, cwd=folder / "objects", status=0)
    run(compiler, *flags, "objects/second_unit.o", "objects/subject.o", "-o", "program", cwd=folder, status=0)
    return folder / "program"


def all_names(program, **variables):
    found = names(program, every_address(program), **variables)
    assert {"elsewhere;step", "hidden;outer;inner"} <= {";".join(x.split("@")[0] for x in row[1:]) for row in found}
    return found


@pytest.mark.parametrize("flags", [[], ["-m32", "-shared", "-nostdlib", "-fPIC"]], ids=["64", "32"])
@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed(tmp_path, method, flags):
    program = build(tmp_path / "program", SOURCES[0], "-Wl,--build-id", *flags)
    packed, stripped = tmp_path / "packed", tmp_path / "stripped"
    run("objcopy", f"--compress-debug-sections={method}", program, packed, status=0)
    assert {"zlib": "ZLIB", "zlib-gnu": ".zdebug_info", "zstd": "ZSTD"}[method] in run("readelf", "-t", packed).stdout
    assert all_names(packed) == all_names(program)

    run("strip", program, "-o", stripped, status=0)
    run("objcopy", "--only-keep-debug", f"--compress-debug-sections={method}", program, f"{stripped}.debug", status=0)
    assert names(stripped, every_address(program), DOWSE_DEBUG_DIRS=str(tmp_path)) == all_names(program)


def test_an_unknown_compression_is_reported(tmp_path):
    program = build(tmp_path / "program", "-gz")
    header = next(line for line in run("readelf", "-SW", program).stdout.splitlines() if ".debug_info" in line)
    with program.open("r+b") as file:
        file.seek(int(header.split("PROGBITS")[1].split()[1], 16))
        file.write(b"\x09")
    result = ask(program, functions(program)["hidden"])
    assert result.stdout.startswith("hidden+0") and result.stderr.count("neither zlib nor zstd") == 1


@pytest.mark.parametrize("compiler, flags, packer", [
    ("gcc", "-gdwarf-4", "dwp"), ("gcc", "-gdwarf-4 -ffunction-sections", "llvm-dwp"),
    ("gcc", "-gdwarf-5", "llvm-dwp-19"), ("gcc", "-gdwarf-5 -gz -fno-reorder-blocks-and-partition", "llvm-dwp-19"),
    ("gcc", "-gdwarf-5 -gdwarf64", None), ("gcc", "-gdwarf-4 -m32 -shared -nostdlib -fPIC", "llvm-dwp"),
    ("clang", "-gdwarf-4", "dwp"), ("clang", "-gdwarf-4 -fsplit-dwarf-inlining", "llvm-dwp"),
    ("clang", "-gdwarf-5", "llvm-dwp"), ("clang-19", "-gdwarf-5 -ffunction-sections", "llvm-dwp-19"),
])
def test_split(tmp_path, compiler, flags, packer):
    expected = all_names(build_units(tmp_path / "plain", compiler, *flags.split()))
    program = build_units(tmp_path / "split", compiler, *flags.split(), "-gsplit-dwarf")
    assert all_names(program) == expected
    if packer:
        run(packer, "-o", f"{program}.dwp", *sorted(program.parent.glob("objects/*.dwo")), status=0)
        shutil.rmtree(program.parent / "objects")
        assert all_names(program) == expected


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("mode, parts", [("packed", "*.dwp"), ("unpacked", "*.dwo")])
def test_split_by_rustc(tmp_path, mode, parts, version):
    def frames(folder, *flags):
        folder.mkdir()
        run("rustc", "-O", "-g", *flags, HERE / "subject.rs", cwd=folder, status=0)
        total = next(span for name, span in functions(folder / "subject").items() if "6basket5total" in name)
        assert any("subject::basket::weigh" in chain for chain in chains(folder / "subject", total))
        return names(folder / "subject", total)

    split = frames(tmp_path / "split", f"-Csplit-debuginfo={mode}", f"-Cllvm-args=-dwarf-version={version}")
    assert list((tmp_path / "split").glob(parts))
    assert split == frames(tmp_path / "plain")


def test_parts_are_found_after_they_have_moved(tmp_path):
    program = build_units(tmp_path / "built", "clang", "-gsplit-dwarf", "-Wl,--build-id", "-Qunused-arguments")
    expected, addresses = all_names(program), every_address(program)
    store = (program.parent / "objects").rename(tmp_path / "store")
    assert all_names(program, DOWSE_DEBUG_DIRS=str(store)) == expected
    assert all_names(shutil.copy(program, store)) == expected

    identity = build_id(program)
    run("llvm-dwp", "-o", tmp_path / "program.dwp", *store.glob("*.dwo"), status=0)
    run("objcopy", "--only-keep-debug", program, tmp_path / "program.debug", status=0)
    assert names("/gone/program", addresses, BUILD_ID=identity, DOWSE_DEBUG_DIRS=str(tmp_path)) == expected


@pytest.mark.parametrize("fate", ["missing", "stale", "stale package", "fifo"])
def test_a_part_that_will_not_do_is_reported_once(tmp_path, fate):
    program = build_units(tmp_path / "ours", "clang", "-gsplit-dwarf")
    other = build_units(tmp_path / "other", "clang", "-gsplit-dwarf", "-Dinner=impostor")
    part, stale = program.parent / "objects/subject.dwo", other.parent / "objects/subject.dwo"
    part.unlink()
    if fate == "stale":
        stale.rename(part)
    elif fate == "stale package":
        run("llvm-dwp", "-o", f"{program}.dwp", stale, status=0)
    elif fate == "fifo":
        os.mkfifo(part)
    result = ask(program, every_address(program))
    assert result.stderr.count("\n") == 1 and f"{part} is missing or of another build" in result.stderr
    assert "\tstep@" in result.stdout and "\thidden@subject.c:" in result.stdout and "impostor" not in result.stdout


@pytest.mark.parametrize("version", [4, 5])
def test_a_damaged_package_never_crashes(tmp_path, version):
    program = build_units(tmp_path, "clang", "-gsplit-dwarf", f"-gdwarf-{version}")
    package, addresses = tmp_path / "program.dwp", every_address(program)
    run("llvm-dwp", "-o", package, *tmp_path.glob("objects/*.dwo"), status=0)
    shutil.rmtree(tmp_path / "objects")
    whole = package.read_bytes()
    chance = random.Random(version)
    for _ in range(100):
        data = bytearray(whole)
        for _ in range(12):
            data[chance.randrange(64, len(data))] = chance.choice([0, 0x7f, 0xff, chance.randrange(256)])
        package.write_bytes(data)
        assert ask(program, addresses).returncode == 0

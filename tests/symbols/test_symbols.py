"""Names for code, from real compilers and linkers."""
import os
import random
import re
import shutil
import subprocess

import pytest
from naming import (ENVIRONMENT, HERE, NAMER, ask, build, build_id, chains, functions, llvm_frames, names,
                    split_off_debug_file)
from servers import debuginfod, download_settings
from support import BUILD, run


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("subject") / "program", "-Wl,--build-id")


@pytest.fixture(scope="module")
def hidden(program):
    return functions(program)["hidden"]


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-gdwarf-4"), ("gcc", "-gz -no-pie"), ("gcc", "-flto"), ("gcc", "-m32 -shared -nostdlib -fPIC"),
    ("clang", "-fuse-ld=lld -ffunction-sections -Wl,--gc-sections"), ("aarch64-linux-gnu-gcc", ""),
])
def test_inlined_frames_and_lines_agree_with_llvm(tmp_path, compiler, flags):
    program = build(tmp_path / "program", *flags.split(), compiler=compiler)
    addresses = functions(program)["hidden"]
    assert "hidden;outer;inner" in chains(program, addresses)
    assert [row[1:] for row in names(program, addresses)] == llvm_frames(program, addresses)


@pytest.mark.parametrize("flags, total", [([], "subject::basket::total"),
                                          (["-Csymbol-mangling-version=v0"], "subject::basket::total::<[u8; 2]>")])
def test_rust_frames_have_paths_and_no_hashes(tmp_path, flags, total):
    program = tmp_path / "subject"
    run("rustc", "-O", "-g", *flags, HERE / "subject.rs", "-o", program, status=0)
    symbols = functions(program)
    found = chains(program, next(span for name, span in symbols.items() if "6basket5total" in name))
    assert any(chain.startswith(total) and "subject::basket::weigh" in chain.split(";") for chain in found)

    addresses = [span[len(span) // 2] for span in symbols.values()]
    rows = names(program, addresses)
    assert not [row for row in rows if re.search(r"::h[0-9a-f]{16}|\$LT\$|\t_ZN|\t_RN", "\t" + "\t".join(row))]
    assert [len(row) - 1 for row in rows] == [len(frames) for frames in llvm_frames(program, addresses)]


def test_the_best_of_several_names_is_chosen(program):
    assert names(program, [functions(program)["local"][1]])[0][0] == "_best_name+1"


def test_libc_functions_have_their_usual_names():
    libc = run("gcc", "-print-file-name=libc.so.6", status=0).stdout.strip()
    rows = [line.split() for line in run("nm", "-D", "--defined-only", libc, status=0).stdout.splitlines()]
    exported = {name.split("@")[0]: int(address, 16) for address, _, name in rows}
    usual = ["raise", "free", "malloc", "pthread_create", "qsort"]
    assert [row[0] for row in names(libc, [exported[name] for name in usual])] == [f"{name}+0" for name in usual]


def test_a_cold_part_counts_as_its_function(program):
    row = names(program, [functions(program)["hidden.cold"][0]])[0]
    assert (row[0], row[1].split("@")[0]) == ("hidden.cold+0", "hidden")


def test_assembly_with_no_type_or_size_is_named(program):
    assert names(program, [functions(program)["untyped"][0] + 2])[0][0] == "untyped+2"


@pytest.mark.parametrize("flags", [[], ["-static", "-Wl,--no-eh-frame-hdr"]])
def test_with_no_symbols_a_function_is_named_by_its_start(tmp_path, flags):
    program = build(tmp_path / "program", *flags)
    stripped, _ = split_off_debug_file(program, tmp_path)
    for span in map(functions(program).get, ["hidden", "main"]):
        assert chains(stripped, span) == {f"stripped`{span[0]:#x}"}
        assert names(stripped, [span[5]])[0][0] == f"{span[0]:#x}+5"


def test_a_file_without_section_headers_keeps_its_exported_names(tmp_path):
    library = build(tmp_path / "library", "-shared", "-fPIC")
    run("llvm-objcopy", "--strip-sections", library, tmp_path / "bare", status=0)
    assert chains(tmp_path / "bare", functions(library)["main"]) == {"main"}


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-fuse-ld=bfd"), ("gcc", "-fuse-ld=gold"), ("gcc", "-fuse-ld=lld"), ("gcc", "-fuse-ld=mold"),
    ("gcc", "-fcf-protection -Wl,-z,ibtplt,-z,now"), ("aarch64-linux-gnu-gcc", ""),
])
def test_stubs_are_named_after_their_callees(tmp_path, compiler, flags):
    program = build(tmp_path / "program", *flags.split(), compiler=compiler)
    listing = run("llvm-objdump", "--disassemble-symbols=main", program, status=0).stdout
    callees = [int(address, 16) for address in re.findall(r"\t(?:callq|bl)\t0x(\w+)", listing)]
    assert [row[0] for row in names(program, [callees[-1], callees[-1] + 4])] == ["getenv@plt+0", "getenv@plt+4"]


@pytest.mark.parametrize("place", [".", ".debug"])
@pytest.mark.parametrize("id_flag", ["--build-id", "--build-id=none"])
def test_a_debug_file_is_found_by_its_link_unless_it_is_stale(tmp_path, place, id_flag):
    program = build(tmp_path / "program", f"-Wl,{id_flag}")
    hidden = functions(program)["hidden"]
    stripped, debug = split_off_debug_file(program, tmp_path)
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped, status=0)
    (tmp_path / place).mkdir(exist_ok=True)
    debug = debug.rename(tmp_path / place / debug.name)
    assert "hidden;outer;inner" in chains(stripped, hidden)

    build(debug, f"-Wl,{id_flag}", "-Dhidden=impostor")
    assert chains(stripped, hidden) == {f"stripped`{hidden[0]:#x}"}


def test_a_fifo_in_place_of_a_debug_file_is_not_opened(tmp_path, program, hidden):
    stripped, debug = split_off_debug_file(program, tmp_path)
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped, status=0)
    debug.unlink()
    os.mkfifo(debug)
    assert chains(stripped, hidden) == {f"stripped`{hidden[0]:#x}"}


def test_a_debug_file_is_found_by_build_id(tmp_path, program, hidden):
    stripped, debug = split_off_debug_file(program, tmp_path)
    identity = build_id(program)
    os.renames(debug, tmp_path / "store/.build-id" / identity[:2] / f"{identity[2:]}.debug")
    assert "hidden;outer;inner" in chains(stripped, hidden, DOWSE_DEBUG_DIRS=f"/nowhere:{tmp_path}/store")


@pytest.mark.parametrize("place", ["gone", "gone.debug", ".build-id/{0:.2}/{1}.debug"])
def test_a_debug_file_alone_names_a_program_that_is_gone(tmp_path, program, hidden, place):
    _, debug = split_off_debug_file(program, tmp_path)
    identity = build_id(program)
    os.renames(debug, tmp_path / "store" / place.format(identity, identity[2:]))
    build(tmp_path / "gone", "-Wl,--build-id", "-Dhidden=impostor")
    assert "not found" in ask(tmp_path / "gone", hidden, BUILD_ID=identity).stderr
    found = names(tmp_path / "gone", hidden, BUILD_ID=identity, DOWSE_DEBUG_DIRS=f"{tmp_path}/store")
    assert found == names(program, hidden)


def test_a_stripped_file_is_named_by_an_unstripped_copy(tmp_path, program, hidden):
    stripped, _ = split_off_debug_file(program, tmp_path)
    for folder, copy in ("useless", stripped), ("store", program):
        (tmp_path / folder).mkdir()
        shutil.copy(copy, tmp_path / folder / stripped.name)
    folders = f"{tmp_path}/useless:{tmp_path}/store"
    assert names(stripped, hidden, BUILD_ID=build_id(program), DOWSE_DEBUG_DIRS=folders) == names(program, hidden)


def test_a_program_that_is_gone_is_fetched(tmp_path, program, hidden, home):
    _, debug = split_off_debug_file(program, tmp_path)
    os.mkfifo(tmp_path / "gone")
    with debuginfod(lambda _: debug.read_bytes()) as url:
        found = names(tmp_path / "gone", hidden, BUILD_ID=build_id(program), DEBUGINFOD_URLS=url,
                      **download_settings(home))
    assert found == names(program, hidden)


def test_mini_debug_info_gives_names(tmp_path, program, hidden):
    stripped, debug = split_off_debug_file(program, tmp_path)
    run("objcopy", "--strip-debug", debug, status=0)
    run("xz", debug, status=0)
    run("objcopy", f"--add-section=.gnu_debugdata={debug}.xz", stripped, status=0)
    assert chains(stripped, hidden) == {"hidden"}


def test_dwarf_that_dwz_has_shared_is_followed_but_not_into_a_fifo(tmp_path, program, hidden):
    first, second = shutil.copy(program, tmp_path / "first"), shutil.copy(program, tmp_path / "second")
    run("dwz", "-m", "common", first, second, cwd=tmp_path, status=0)
    assert "hidden;outer;inner" in chains(first, hidden)

    (tmp_path / "common").unlink()
    os.mkfifo(tmp_path / "common")
    result = ask(first, hidden)
    assert result.stdout.startswith("hidden+0")
    assert result.stderr.count("it needs common") == 1


def test_debuginfod_is_asked_only_when_it_is_set(tmp_path, program, hidden, home):
    stripped, debug = split_off_debug_file(program, tmp_path)
    requests = []

    def answer(path):
        requests.append(path)
        return debug.read_bytes()

    with debuginfod(answer) as url:
        served = chains(stripped, hidden, DEBUGINFOD_URLS=url, **download_settings(home))
        unset = chains(stripped, hidden, **download_settings(home))
    assert "hidden;outer;inner" in served
    assert unset == {f"stripped`{hidden[0]:#x}"}
    assert requests == [f"/buildid/{build_id(program)}/debuginfo"]
    assert {path.stat().st_uid for path in home.rglob("*")} == {home.stat().st_uid}


@pytest.mark.parametrize("flags", [[], ["-buildmode=pie", "-ldflags=-linkmode=external"]])
def test_stripped_go_keeps_its_names(tmp_path, flags):
    program = tmp_path / "subject"
    run("go", "build", *flags, "-o", program, HERE / "subject.go", status=0,
        env=ENVIRONMENT | {"GOCACHE": str(BUILD / "go-cache"), "GOPROXY": "off", "GOFLAGS": ""})
    stripped, _ = split_off_debug_file(program, tmp_path)
    symbols = functions(program)
    for path in program, stripped:
        assert chains(path, symbols["main.cold"]) == {"main.cold"}
        assert chains(path, symbols["runtime.goexit.abi0"]) == {"runtime.goexit"}


@pytest.mark.parametrize("size, message", [(0, "is not an ELF file"), (20, "is cut or corrupt")])
def test_a_file_with_no_header_is_refused(tmp_path, program, size, message):
    (tmp_path / "cut").write_bytes(program.read_bytes()[:size])
    assert message in ask(tmp_path / "cut", []).stderr


def test_damage_never_crashes(tmp_path, program, hidden):
    whole = program.read_bytes()
    chance = random.Random(1)
    for attempt in range(150):
        data = bytearray(whole[:chance.randrange(64, len(whole))] if attempt % 3 == 0 else whole)
        for _ in range(60):
            data[chance.randrange(20, len(data))] = chance.choice([0, 0x7f, 0xff, chance.randrange(256)])
        (tmp_path / "damaged").write_bytes(data)
        result = ask(tmp_path / "damaged", range(0x1000, hidden[-1], 8))
        assert result.returncode == 0 or "cut or corrupt" in result.stderr, result.stderr


@pytest.mark.parametrize("change, answer, warnings",
                         [(os.unlink, "hidden+1", 0), (lambda path: os.truncate(path, 0), "0x", 1)])
def test_a_file_may_change_while_it_is_held(tmp_path, program, hidden, change, answer, warnings):
    copy = shutil.copy(program, tmp_path)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([NAMER, copy], text=True, env=ENVIRONMENT, **pipes) as namer:
        print(f"{hidden[0]:x}", file=namer.stdin, flush=True)
        first = namer.stdout.readline()
        change(copy)
        stdout, stderr = namer.communicate(f"{hidden[0]:x}\n{hidden[1]:x}\n{hidden[2]:x}\n")
    assert first.startswith("hidden+0")
    assert stdout.startswith(first + answer)
    assert (namer.returncode, stderr.count("was overwritten")) == (0, warnings)


def test_a_name_read_while_the_file_is_overwritten_is_dropped(tmp_path, home):
    library = build(tmp_path / "library", "-shared", "-fPIC", "-Wl,--build-id")
    address = functions(library)["main"][0]
    stripped, debug = split_off_debug_file(library, tmp_path)

    def overwrite_and_answer(_):
        stripped.write_bytes(stripped.read_bytes().replace(b"main\0", b"fake\0"))
        return debug.read_bytes()

    # The debug file is sought after the file's own symbols are listed, and before their names are copied.
    with debuginfod(overwrite_and_answer) as url:
        result = ask(stripped, [address], DEBUGINFOD_URLS=url, **download_settings(home))
    assert result.stdout.startswith(f"{address:#x}+0"), result.stdout
    assert result.stderr.count("was overwritten") == 1

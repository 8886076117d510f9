"""Builds programs with the probes of made.h in each of the four ways, and reads their notes."""
import re
from collections import namedtuple
from pathlib import Path

from support import BUILD, FIXTURES, ROOT, dowse, run

HERE = Path(__file__).parent
INCLUDE = f"-I{ROOT}/probe/include"
CRATE = ROOT / "probe/rust"
LIBRARY_FOLDER = BUILD / "probe"
LINKERS = ["bfd", "gold", "lld", "mold"]
WAYS = ["header", "generated", "library", "rust"]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]

TWELVE = [-100, 200, -30000, 60000, -2000000000, 4000000000, -9000000000000, 9000000000000000000, -9, 250, -11,
          12000000000]

Note = namedtuple("Note", "provider name address base semaphore arguments")


def notes(program):
    pattern = r"Provider: (\w+)\s+Name: (\w+)\s+Location: (\w+), Base: (\w+), Semaphore: (\w+)\s+Arguments: ?(.*)"
    return [Note(provider, name, int(address, 16), int(base, 16), int(semaphore, 16), arguments)
            for provider, name, address, base, semaphore, arguments
            in re.findall(pattern, run("readelf", "-n", program, status=0).stdout)]


def section_address(program, name):
    return int(re.search(rf" {re.escape(name)} +\w+ +(\w+)", run("readelf", "-SW", program, status=0).stdout)[1], 16)


def section_shift(program, name):
    """How far its address is from its offset in the file."""
    found = re.search(rf" {re.escape(name)} +\w+ +(\w+) (\w+)", run("readelf", "-SW", program, status=0).stdout)
    return int(found[1], 16) - int(found[2], 16)


def compile_c(output, *words, compiler="gcc"):
    run(compiler, "-O2", *STRICT, INCLUDE, *words, "-o", output, status=0)
    return output


def rustc(source, output, *words):
    """Compiles against the crate, which is built once in the output's folder."""
    crate = output.parent / "libdowse_probe.rlib"
    common = ["rustc", "--edition=2021", "-O", f"-L{LIBRARY_FOLDER}"]
    if not crate.exists():
        run(*common, "--crate-type=rlib", "--crate-name=dowse_probe", '--cfg=feature="runtime"', CRATE / "src/lib.rs",
            "-o", crate, status=0)
    run(*common, f"--extern=dowse_probe={crate}", f"-Clink-arg=-Wl,-rpath,{LIBRARY_FOLDER}", source, "-o", output,
        *words, status=0)
    return output


def build(way, folder):
    if way == "rust":
        return rustc(HERE / "made.rs", folder / "made-rust")
    if way == "generated":
        dowse("-h", "-s", HERE / "made.d", "-o", folder / "made_provider.h")
        main = folder / "generated.o"
        run("gcc", "-O2", *STRICT, f"-I{folder}", "-c", "-xc", HERE / "generated.c.in", "-o", main, status=0)
        dowse("-G", "-s", HERE / "made.d", main, "-o", folder / "made.o")
        return compile_c(folder / "made-generated", main, folder / "made.o", "-Wl,--fatal-warnings")
    return FIXTURES / {"header": "made-static", "library": "made-runtime"}[way]

#!/usr/bin/python3 -B
"""Builds the programs of programs/src/bin, and the service, with cargo, against the crates of a Debian release.

As a command it prints a program's path. Usage: building.py service | NAME [RELEASE]
"""
import fcntl
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = Path(os.environ.get("DOWSE_BUILD", ROOT / "build")).resolve()
PROGRAMS, SERVICE = HERE / "programs", HERE / "service"
CARGO = shutil.which("cargo", path=f"{Path.home()}/.cargo/bin:{os.environ['PATH']}")
DEBIAN_12, NEWEST = "bookworm", "testing"


def crates_of(release):
    return Path(subprocess.check_output([ROOT / "scripts/crates", release], text=True).strip())


def cargo(folder, source, target, subcommand, options, flags):
    """Runs on links to the package, since cargo writes its lock file beside the manifest."""
    package = BUILD / "async_rust" / source.name / folder.name
    package.mkdir(parents=True, exist_ok=True)
    for part in ("Cargo.toml", "src"):
        if not (package / part).is_symlink():
            (package / part).symlink_to(folder / part)
    # With bitcode beside their code, one build of the crates serves programs with and without LTO.
    environment = {**os.environ, "CARGO_ENCODED_RUSTFLAGS": "-Cembed-bitcode=yes"}
    # Cargo goes by relative paths and their times, so it would take another checkout's program for this one's.
    own = f"-Cmetadata={package}"
    subprocess.run([CARGO, subcommand, "--quiet", "--offline", "--ignore-rust-version", "--target-dir", target,
                    "--config", "source.crates-io.replace-with='debian'",
                    "--config", f"source.debian.directory='{source}'", *options, "--", own, *flags],
                   cwd=package, env=environment, check=True)


def build(folder, name, features, release, profile, flags):
    out = BUILD / "async_rust" / f"{release}-{profile}" / "+".join([name, *features, *flags]).replace("/", "_") / name
    out.parent.mkdir(parents=True, exist_ok=True)
    if profile == "lto":
        profile, flags = "release", ("-Clto=fat", "-Ccodegen-units=1", *flags)
    source = crates_of(release)
    target = source.with_name(f"target-{release}-{profile}")
    with open(target.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        cargo(folder, source, target, "rustc", ["--bin", name, "--profile", profile, "--features", ",".join(features)],
              flags)
        out.unlink(missing_ok=True)
        shutil.copy(target / ("debug" if profile == "dev" else profile) / name, out)
    return out


@functools.cache
def program(name, *features, release=DEBIAN_12, profile="release", flags=()):
    """`profile` is release, lto or dev. `flags` go to rustc for the program alone, which has most of an executor's
    code since that is generic, so they cost no new build of the crates."""
    return build(PROGRAMS, name, features, release, profile, flags)


@functools.cache
def service():
    """The axum service of docs/async-service.md."""
    return build(SERVICE, "svc", (), NEWEST, "release", ())


if __name__ == "__main__":
    name, release = [*sys.argv[1:], DEBIAN_12][:2]
    print(service() if name == "service" else program(name, release=release))

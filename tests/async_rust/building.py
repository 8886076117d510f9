"""Builds the programs of programs/src/bin with cargo, against the crates of a Debian release."""
import fcntl
import functools
import os
import shutil
from pathlib import Path

from support import BUILD, ROOT, run

PROGRAMS = Path(__file__).parent / "programs"
SERVICE = Path(__file__).parent / "service"
CARGO = shutil.which("cargo", path=f"{Path.home()}/.cargo/bin:{os.environ['PATH']}")
DEBIAN_12, NEWEST = "bookworm", "testing"
BUILD_S = 1800


def build(folder, name, crates, release, profile, flags):
    source = Path(run(ROOT / "scripts/crates", release, status=0, timeout=BUILD_S).stdout.strip())
    target = source.with_name(f"target-{release}-{profile}")
    # Cargo writes its lock file beside the manifest.
    package = BUILD / "async_rust" / (f"{release}-{profile}" if folder == PROGRAMS else folder.name)
    out = package / "+".join([name, *crates, *flags]).replace("/", "_") / name
    out.parent.mkdir(parents=True, exist_ok=True)
    with open(target.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for part in ("Cargo.toml", "src"):
            if not (package / part).is_symlink():
                (package / part).symlink_to(folder / part)
        run(CARGO, "rustc", "--quiet", "--offline", "--ignore-rust-version", "--bin", name, "--profile", profile,
            "--features", ",".join(crates), "--target-dir", target,
            "--config", "source.crates-io.replace-with='debian'", "--config", f"source.debian.directory='{source}'",
            "--", *flags, cwd=package, status=0, timeout=BUILD_S)
        out.unlink(missing_ok=True)
        shutil.copy(target / ("debug" if profile == "dev" else profile) / name, out)
    return out


@functools.cache
def program(name, *crates, release=DEBIAN_12, profile="release", flags=()):
    """`crates` are the dependencies that it uses. `flags` go to rustc for the program alone, which has most of an
    executor's code since that is generic, so they cost no new build of the crates."""
    return build(PROGRAMS, name, crates, release, profile, flags)


@functools.cache
def service():
    """The axum service of docs/async-service.md."""
    return build(SERVICE, "svc", (), NEWEST, "release", ())

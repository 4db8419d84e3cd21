"""Builds the programs that are measured, and the C code that the benchmark loads into them."""

import os
import shutil
import subprocess
import sysconfig
import venv
from collections.abc import Sequence
from pathlib import Path

BENCHES = Path(__file__).parents[1]
REPOSITORY = BENCHES.parent
STAND_INS = BENCHES / "stand_ins"
CACHE = Path(os.environ["MERIS_BENCH_CACHE"]).absolute()
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target")).absolute()
AGENT = TARGET / "release/meris-agent"

ALL_SMI_VERSION = "0.22.0"
NVITOP_VERSION = "1.7.2"
ALL_SMI = CACHE / f"all-smi-{ALL_SMI_VERSION}/bin/all-smi"
NVITOP = CACHE / f"nvitop-exporter-{NVITOP_VERSION}/bin/nvitop-exporter"

Arguments = Sequence[str | Path]


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, cwd=REPOSITORY)


def agent() -> None:
    run("cargo", "build", "--release", "--locked", "--target-dir", TARGET)


def kubernetes_watcher() -> None:
    program = ["--features", "kubernetes", "--bin", "meris-agent-kubernetes"]
    run("cargo", "build", "--release", "--locked", "--target-dir", TARGET, *program)


def peers() -> None:
    if not ALL_SMI.exists():
        print("Building all-smi, which needs protoc and libdrm (Debian: protobuf-compiler libdrm-dev)")
        crate = f"all-smi@{ALL_SMI_VERSION}"
        run("cargo", "install", "--locked", crate, "--bin", "all-smi", "--root", ALL_SMI.parents[1])
    if not NVITOP.exists():
        venv.create(NVITOP.parents[1], with_pip=True)
        pinned = [f"nvitop-exporter=={NVITOP_VERSION}", f"nvitop=={NVITOP_VERSION}"]
        run(NVITOP.with_name("pip"), "install", "--quiet", "--disable-pip-version-check", *pinned)


def nvml(folder: Path, variant: Arguments) -> Path:
    """The scripted NVML. `variant` has further sources and flags."""
    library = folder / "libnvidia-ml.so.1"
    sources = [REPOSITORY / "telemetry-backends/tests/stand_ins/nvml.c", STAND_INS / "peer_queries.c"]
    run("cc", "-shared", "-fPIC", "-O2", "-o", library, *sources, *variant)
    return library


def with_real_nvml(real_library: Path) -> Arguments:
    """The variant of the scripted NVML that also loads NVIDIA's own."""
    return [STAND_INS / "load_real_nvml.c", f'-DREAL_NVML="{real_library}"']


def card_lister(library: Path) -> Path:
    program = library.with_name("list_cards")
    run("cc", "-O2", "-Wall", "-Wextra", "-o", program, STAND_INS / "list_cards.c", library)
    return program


def heap_counter(folder: Path) -> Path:
    library = folder / "heap_counter.so"
    run("cc", "-shared", "-fPIC", "-O2", "-Wall", "-Wextra", "-o", library, BENCHES / "heap_counter.c")
    return library


def private_copy(program: Path, folder: Path) -> Path:
    """A copy whose pages no other process shares, read from disk as after a boot.

    How much of a file a process maps depends on how the file came into the page cache.
    """
    copy = Path(shutil.copy(program, folder))
    with copy.open("rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return copy


def private_interpreter(folder: Path) -> None:
    """Keeps nvitop from sharing libpython's pages with this harness. Its virtual environment copies only `python`."""
    for library in Path(sysconfig.get_config_var("LIBDIR")).glob("libpython*.so.*"):
        private_copy(library, folder)

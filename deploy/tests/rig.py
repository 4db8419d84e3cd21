"""What the deployment tests share: commands, waiting, a simulated card, the sandbox server and Prometheus."""

import json
import os
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from urllib.parse import urlencode
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import yaml

DEPLOY = Path(__file__).resolve().parent.parent
BINARY = os.environ["AGENT_BINARY"]
VERSION = os.environ["AGENT_VERSION"]
T = TypeVar("T")


def attempt(*command: object, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(list(map(str, command)), input=stdin, capture_output=True, timeout=300, check=False)


def run(*command: object, stdin: bytes = b"") -> str:
    """The stdout of a command that must succeed."""
    done = attempt(*command, stdin=stdin)
    assert done.returncode == 0, f"{command} exited {done.returncode}:\n{(done.stdout + done.stderr).decode()}"
    return done.stdout.decode()


@contextmanager
def background(*command: object) -> Iterator[None]:
    with subprocess.Popen(list(map(str, command))) as process:
        try:
            yield
        finally:
            process.terminate()


def eventually(condition: Callable[[], T], what: str, seconds: int = 120) -> T:
    deadline = time.monotonic() + seconds
    while True:
        last: object
        try:
            last = found = condition()
            if found:
                return found
        except OSError as error:
            last = error
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}; last saw {last!r}"
        time.sleep(0.3)


def fetch(url: str, method: str = "GET", ca_file: Path | None = None) -> Any:
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=ssl.create_default_context(cafile=ca_file)))
    with opener.open(Request(url, method=method), timeout=10) as reply:
        return json.loads(reply.read() or "null")


def simulate_card(sysfs: Path, index: int = 0) -> str:
    """Writes the files by which amdgpu describes one card, and gives its PCI address."""
    bus = f"{3 + index:02x}"
    pci = f"0000:{bus}:00.0"
    device = sysfs / "devices/pci0000:00" / pci
    files = {
        "product_name": "Simulated GPU",
        "vendor": "0x1002",
        "device": "0x744c",
        "class": "0x030000",
        "uevent": f"DRIVER=amdgpu\nPCI_SLOT_NAME={pci}",
        "unique_id": f"51515151515100{bus}",
        "power/runtime_status": "active",
        "mem_info_vram_total": 16 << 30,
        "mem_info_vram_used": 1 << 30,
        "mem_info_vram_vendor": "simulated",
        "gpu_busy_percent": 5,
        "hwmon/hwmon0/name": "amdgpu",
        "hwmon/hwmon0/temp1_label": "edge",
        "hwmon/hwmon0/temp1_input": 50_000,
        "hwmon/hwmon0/power1_average": 60_000_000,
    }
    for name, value in files.items():
        (device / name).parent.mkdir(parents=True, exist_ok=True)
        (device / name).write_text(f"{value}\n")
    links = {
        sysfs / f"class/drm/card{index}": device / f"drm/card{index}",
        device / f"drm/card{index}/device": device,
        device / "driver": sysfs / "bus/pci/drivers/amdgpu",
        sysfs / "bus/pci/devices" / pci: device,
    }
    for link, target in links.items():
        target.mkdir(parents=True, exist_ok=True)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(target, link.parent))
    return pci


class Sandbox:
    """`meris-agent sandbox` over TLS. `files` holds what an agent needs: ca.pem, and a simulated card in sys/."""

    def __init__(self, files: Path, address: str) -> None:
        self.files = files
        self.listen = f"{address}:8443"
        self.url = f"https://{self.listen}"

    def ask(self, path: str, method: str = "GET") -> Any:
        return fetch(f"{self.url}/sandbox/{path}", method, self.files / "ca.pem")

    def code(self) -> str:
        return str(self.ask("codes", "POST")["code"])

    def device(self, name: str) -> dict[str, Any]:
        return next((device for device in self.ask("devices") if device["name"] == name), {})

    def agent_config(self, files: str) -> dict[str, Any]:
        """Settings for an agent that sees `self.files` at `files`."""
        telemetry = {"backends": ["sysfs"], "sysfs_root": f"{files}/sys"}
        return {"server": self.url, "ca_file": f"{files}/ca.pem", "telemetry": telemetry}

    def await_status(self, name: str, connection: int = 1) -> dict[str, Any]:
        """Waits for a status that the device sends after it has made that many connections."""
        eventually(lambda: self.device(name).get("connections", 0) >= connection, f"connection {connection} of {name}")
        sent = self.device(name)["statuses"]
        eventually(lambda: self.device(name)["statuses"] > sent, f"a status from {name}")
        return self.device(name)

    @contextmanager
    def keeps_token(self, name: str) -> Iterator[None]:
        """Checks that after the block the device is back as itself, with no code sent and no 4002."""
        before, pairings = self.device(name), self.ask("pairings")
        yield
        after = self.await_status(name, before["connections"] + 1)
        assert (after["worker_id"], after["connected"], after["evictions"]) == (before["worker_id"], True, 0)
        assert self.ask("pairings") == pairings


@contextmanager
def sandbox_at(folder: Path, address: str) -> Iterator[Sandbox]:
    sandbox = Sandbox(folder / "files", address)
    simulate_card(sandbox.files / "sys")
    cert, key = sandbox.files / "ca.pem", folder / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=sandbox"
    extensions = ["-addext", f"subjectAltName=IP:{address}", "-addext", "basicConstraints=CA:FALSE"]
    run(*request.split(), *extensions, "-out", cert, "-keyout", key)
    with background(BINARY, "sandbox", "--listen", sandbox.listen, "--tls-cert", cert, "--tls-key", key):
        eventually(lambda: sandbox.ask("pairings"), "the sandbox")
        yield sandbox


def scrape_config(name: str) -> Any:
    return yaml.safe_load((DEPLOY / "prometheus" / name).read_text())


@contextmanager
def prometheus_on(folder: Path, config: dict[str, Any]) -> Iterator[None]:
    """Runs Prometheus on a shipped scrape config and the shipped rules, once a second."""
    (folder / "rules.yml").symlink_to(DEPLOY / "prometheus/rules.yml")
    file = folder / "prometheus.yml"
    file.write_text(json.dumps({"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, **config}))
    flags = f"--config.file={file}", f"--storage.tsdb.path={folder}/data", "--web.listen-address=127.0.0.1:9090"
    with background("prometheus", "--log.level=warn", *flags):
        yield


def query(expression: str) -> list[dict[str, str]]:
    """The labels of each series that the expression gives now."""
    reply = fetch("http://127.0.0.1:9090/api/v1/query?" + urlencode({"query": expression}))
    return [series["metric"] for series in reply["data"]["result"]]


def build_packages(folder: Path, version: str, formats: str = "deb") -> None:
    arch = run("dpkg", "--print-architecture").strip()
    run("env", "XZ_LEVEL=0", f"FORMATS={formats}", DEPLOY / "packages/build", version, arch, BINARY, folder)


def sign_release(folder: Path, public_key: Path) -> None:
    """Signs the packages in `folder` with a new key, and saves its public half."""
    # Not under `folder`, since the path of gpg's socket must be short.
    with TemporaryDirectory() as home:
        in_home = "env", f"GNUPGHOME={home}"
        run(*in_home, "gpg", "--batch", "--passphrase=", "--quick-generate-key", "simulated", "rsa2048")
        run(*in_home, DEPLOY / "sign", folder, "simulated")
        public_key.write_text(run(*in_home, "gpg", "--armor", "--export"))
        run(*in_home, "gpgconf", "--kill", "gpg-agent")

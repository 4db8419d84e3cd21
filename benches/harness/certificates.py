"""A throw-away authority, and its certificate for 127.0.0.1."""

import ssl
import subprocess
from pathlib import Path


def issue(folder: Path) -> tuple[Path, ssl.SSLContext]:
    """The authority's certificate, and the server's TLS settings."""

    def create(name: str, options: str) -> None:
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name} {options}"
        command += f" -keyout {name}.key -out {name}.pem"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)

    create("authority", "-addext keyUsage=keyCertSign")
    leaf = "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    create("server", f"-CA authority.pem -CAkey authority.key {leaf}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return folder / "authority.pem", context

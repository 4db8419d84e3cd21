"""Checks a file of a release against the release's signed checksums."""

from __future__ import annotations

import hashlib
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError  # type: ignore[import-untyped]
from ansible.plugins.lookup import LookupBase  # type: ignore[import-untyped]

DOCUMENTATION = """
name: meris_agent_signed
short_description: The path of a file, if the SHA256SUMS beside it lists it and is signed by the key
description: The control node needs gpg.
options:
  _terms:
    description: The file's path on the control node.
  key:
    description: The path of an OpenPGP public key.
"""


def is_signed(file: Path, signature: Path, key: Path) -> bool:
    # An empty home, so that no key but this one counts.
    with tempfile.TemporaryDirectory() as home:
        gpg = ["gpg", "--batch", "--no-autostart", "--homedir", home]
        imported = subprocess.run([*gpg, "--import", "--", key], capture_output=True, check=False)
        if imported.returncode != 0:
            raise AnsibleError(f"{key} holds no OpenPGP public key; make it with gpg --armor --export")
        verify = [*gpg, "--status-fd=1", "--verify", "--", str(signature), str(file)]
        verified = subprocess.run(verify, capture_output=True, check=False)
    # gpg also exits 0 for a key that has expired or was revoked, but then doesn't say GOODSIG.
    says_good = any(line.startswith(b"[GNUPG:] GOODSIG ") for line in verified.stdout.splitlines())
    return verified.returncode == 0 and says_good


def check(file: Path, key: Path) -> None:
    """The checksums tie the file to its name, so an older package can't pass for a newer one."""
    checksums = file.with_name("SHA256SUMS")
    signature = file.with_name("SHA256SUMS.asc")
    for needed in (key, file, checksums, signature):
        if not needed.is_file():
            raise AnsibleError(f"cannot check the signature of {file.name}: the control node has no file {needed}")
    if not is_signed(checksums, signature, key):
        raise AnsibleError(f"{checksums} has no valid signature by the key in {key}; get the release again")
    line = f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}"
    if line not in checksums.read_text(encoding="utf-8").splitlines():
        raise AnsibleError(f"{file} is not the file that was signed; get the release again")


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: Any = None, **options: str) -> list[str]:
        path = self.find_file_in_search_path(variables, "files", terms[0])
        key = self.find_file_in_search_path(variables, "files", options["key"])
        check(Path(path or terms[0]), Path(key or options["key"]))
        return [path]

"""Picks one host's lines from a sheet of tokens, so that no host can pose as another."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ansible.errors import AnsibleError  # type: ignore[import-untyped]
from ansible.plugins.lookup import LookupBase  # type: ignore[import-untyped]

DOCUMENTATION = """
name: meris_agent_own_tokens
short_description: One host's lines of a sheet of tokens, as CSV
description: The sheet may be encrypted with ansible-vault.
options:
  _terms:
    description: The sheet's path on the control node.
  name:
    description: The agent's name.
  mode:
    description: The agent's mode, per-host or per-card.
"""

MAX_BYTES = 32 << 20
MAX_LINE_LENGTH = 4096
SEPARATORS = ",;\t|"
PADDING = " \t\"'\u00a0\u2018\u2019\u201c\u201d\u201e\ufeff\u200b"
# The headings that the agent takes, in lower case and without spaces, hyphens or underscores.
NAME_HEADING = re.compile(r"name|(host|rig|node|machine|computer)(name)?")
VAGUE_NAME_HEADING = re.compile(r"servername|(device|worker|fqdn)(name)?")
TOKEN_HEADING = re.compile(r"tokens?|(device|worker|meris)token")
SERVER_HEADING = re.compile(r"server|serverurl|url|service")
# One line, or several where a quoted cell holds up to 20 line breaks. A quote that isn't closed so is a stray one.
QUOTED_CELL = rf'(?<![^{SEPARATORS}\n])"(?:[^"\n]|"")*(?:\n(?:[^"\n]|"")*){{0,20}}"(?![^{SEPARATORS}\n])'
RECORD = re.compile(rf"#.*|(?:{QUOTED_CELL}|.)+")
URL = re.compile(r"\S*://\S*")


class Columns(NamedTuple):
    name: int
    token: int
    server: int | None


class Entry(NamedTuple):
    name: str
    token: str
    server: str


def decode(sheet: bytes) -> str:
    if sheet.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return sheet.decode("utf-16", errors="replace")
    return sheet.decode("utf-8-sig", errors="replace")


def split_cells(line: str) -> list[str]:
    """Each line is split by itself, so that a stray quote costs one line and not the rest."""
    outside_quotes = "".join(line.split('"')[::2])
    separator = next((character for character in outside_quotes if character in SEPARATORS), ",")
    cells = next(csv.reader([line.replace("\n", " ")], delimiter=separator, skipinitialspace=True))
    return [cell.strip(PADDING) for cell in cells]


def find_column(cells: list[str], heading: re.Pattern[str]) -> int | None:
    for column, cell in enumerate(cells):
        if heading.fullmatch(re.sub(r"[ _-]", "", cell.lower())):
            return column
    return None


def header_columns(cells: list[str]) -> Columns | None:
    """Where this row, if it is a header, puts each column."""
    name = find_column(cells, NAME_HEADING)
    if name is None:
        name = find_column(cells, VAGUE_NAME_HEADING)
    token = find_column(cells, TOKEN_HEADING)
    server = find_column(cells, SERVER_HEADING)
    if token is None:
        return None
    if name is not None:
        return Columns(name, token, server)
    # Under an unknown heading, the names come before the tokens.
    for column in reversed(range(token)):
        if cells[column] and column != server:
            return Columns(column, token, server)
    # In `server,token`, the servers are the machines.
    if server is not None:
        return Columns(server, token, None)
    return None


def cell_at(cells: list[str], column: int | None) -> str:
    if column is None or column >= len(cells):
        return ""
    return cells[column]


def read_entries(text: str) -> Iterator[Entry]:
    columns = Columns(name=0, token=1, server=2)
    for line in RECORD.findall("\n".join(text.splitlines())):
        if len(line) > MAX_LINE_LENGTH or line.lstrip(PADDING + SEPARATORS).startswith("#"):
            continue
        cells = split_cells(line)
        header = header_columns(cells)
        if header is not None:
            columns = header
            continue
        # A URL counts under any heading, so that a token never goes to a server that it isn't for.
        any_url = next((cell for cell in cells if URL.fullmatch(cell)), "")
        server = cell_at(cells, columns.server) or any_url
        yield Entry(cell_at(cells, columns.name), cell_at(cells, columns.token), server)


def own_sheet(sheet: bytes, name: str, mode: str) -> str:
    """The host's lines, under a header."""
    # The mode decides, because a host called lab must not get the token of a host called lab-gpu1.
    suffix = r"-gpu\d+" if mode.strip().lower() == "per-card" else ""
    own_name = re.compile(re.escape(name) + suffix, re.IGNORECASE)
    entries = [entry for entry in read_entries(decode(sheet)) if own_name.fullmatch(entry.name)]
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(Entry._fields)
    writer.writerows(entries)
    return output.getvalue()


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: Any = None, **options: str) -> list[str]:
        path = self.find_file_in_search_path(variables, "files", terms[0])
        decrypted = self._loader.get_real_file(path)
        try:
            with Path(decrypted).open("rb") as file:
                sheet = file.read(MAX_BYTES + 1)
        finally:
            self._loader.cleanup_tmp_file(decrypted)
        if len(sheet) > MAX_BYTES:
            raise AnsibleError(f"the sheet of tokens {path} is over the limit of 32 MiB; split it")
        return [own_sheet(sheet, str(options["name"]), options["mode"])]

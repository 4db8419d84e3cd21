"""Picks one host's lines from a sheet of tokens, so that no host can pose as another.

The agent can't do that, since the host must not see the other lines. This only finds the rows and columns, and the
agent judges what is in them. The project's tests/fixtures/token-sheets.json holds both readers to the same cases.
"""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ansible.errors import AnsibleError  # type: ignore[import-untyped]
from ansible.plugins.lookup import LookupBase  # type: ignore[import-untyped]
from ansible.utils.display import Display  # type: ignore[import-untyped]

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
MAX_ROW_LENGTH = 4096
SEPARATORS = ",;\t|"
PADDING = " \t\"'\u00a0\u2018\u2019\u201c\u201d\u201e\ufeff\u200b"
TOKEN_PREFIX = "mw_"
# Headings are compared in lower case, by their letters and digits.
NAME_HEADING = re.compile(r"name|(hosts?|rig|node|machine|computer)(name)?")
VAGUE_NAME_HEADING = re.compile(r"devicename|(server|worker|fqdn)(name)?")
TOKEN_HEADING = re.compile(r"tokens?|(device|worker|meris)token")
SERVER_HEADING = re.compile(r"server|serverurl|url|service")
URL = re.compile(r"\S*://\S*")
GPU_SUFFIX = re.compile(r"-gpu(0|[1-9][0-9]*)$")


class SheetError(Exception):
    """It never quotes a token."""


class Row(NamedTuple):
    line: int
    cells: list[str]
    has_line_end: bool

    def cell(self, column: int | None) -> str:
        if column is None or column >= len(self.cells):
            return ""
        return self.cells[column]


class Columns(NamedTuple):
    name: int
    token: int
    server: int | None

    def width(self) -> int:
        return 1 + max(self.name, self.token, self.server or 0)


class Entry(NamedTuple):
    line: int
    name: str
    token: str
    server: str


def decode(sheet: bytes) -> str:
    if sheet.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise SheetError("it is a workbook; save it as CSV")
    encoding = "utf-16" if sheet.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    return re.sub(r"\r\n?", "\n", sheet.decode(encoding, errors="replace"))


def is_blank(line: str) -> bool:
    content = line.lstrip(PADDING + SEPARATORS)
    return not content or content.startswith(("#", "sep=", "```"))


def heading(cell: str) -> str:
    return "".join(filter(str.isalnum, cell.lower()))


def is_token_or_its_heading(cell: str) -> bool:
    is_one_word = re.fullmatch(r"[\w -]+", cell) is not None
    return is_one_word and (cell.startswith(TOKEN_PREFIX) or TOKEN_HEADING.fullmatch(heading(cell)) is not None)


def separator_of(text: str) -> str:
    """The one that most often sets a token or its heading apart, since notes and titles have commas too."""
    lines = (line for line in text.split("\n") if len(line) <= MAX_ROW_LENGTH and not is_blank(line))
    first_lines = list(islice(lines, 100))

    def score(separator: str) -> tuple[int, int]:
        rows = [line.split(separator) for line in first_lines if separator in line]
        telling = [row for row in rows if any(is_token_or_its_heading(cell.strip(PADDING)) for cell in row)]
        return len(telling), len(rows)

    return max(SEPARATORS, key=score)


def read_rows(text: str) -> Iterator[Row]:
    separator = separator_of(text)
    # A quoted cell may hold line breaks. A quote that doesn't end its cell is a stray one, and costs only its own line.
    edge = re.escape(separator) + r"\n"
    quoted_cell = rf'(?<![^{edge}])"(?:[^"]|""){{0,{MAX_ROW_LENGTH}}}"(?![^{edge}])'
    line = 1
    for match in re.finditer(rf"(#.*|(?:{quoted_cell}|.)*)(\n?)", text):
        record, line_end = match.groups()
        if len(record) > MAX_ROW_LENGTH:
            yield Row(line, [], bool(line_end))
        elif not is_blank(record):
            cells = next(csv.reader([record.replace("\n", " ")], delimiter=separator))
            yield Row(line, [cell.strip(PADDING) for cell in cells], bool(line_end))
        line += match[0].count("\n")


def columns_with(row: Row, pattern: re.Pattern[str]) -> list[int]:
    return [column for column, cell in enumerate(row.cells) if pattern.fullmatch(heading(cell))]


def header_columns(row: Row) -> Columns | None:
    """Where this row, if it is a header, puts each column."""
    # A host or a note may be called "token".
    if any(cell.startswith(TOKEN_PREFIX) or "://" in cell for cell in row.cells):
        return None
    tokens = columns_with(row, TOKEN_HEADING)
    filled = [column for column, cell in enumerate(row.cells) if cell]
    if not tokens or len(filled) < 2:
        return None
    servers = columns_with(row, SERVER_HEADING)
    server = next(iter(servers), None)
    others = [column for column in filled if column != tokens[0] and column not in servers]
    for name in columns_with(row, NAME_HEADING) + columns_with(row, VAGUE_NAME_HEADING):
        if name in others:
            return Columns(name, tokens[0], server)
    # In `server,token`, the servers are the machines.
    if not others:
        return Columns(servers[0], tokens[0], next(iter(servers[1:]), None))
    # A title, such as `Tokens, hall 2`.
    if heading(row.cell(0)).endswith("tokens"):
        return None
    if len(others) > 1:
        raise SheetError(f"the header on line {row.line} doesn't say which column has the hosts; call that one `name`")
    return Columns(others[0], tokens[0], server)


def read_entries(text: str) -> list[Entry]:
    """An entry for each row under the header. One that wasn't understood lacks a name or a token."""
    entries: list[Entry] = []
    columns = Columns(name=0, token=1, server=2)
    has_header = False
    usual_width = 0
    for row in read_rows(text):
        header = header_columns(row)
        if header is not None:
            if not has_header:
                # The rest, up here, was a title.
                entries = [entry for entry in entries if entry.name and entry.token]
            columns = header
            has_header = True
            usual_width = columns.width()
            continue
        if not row.has_line_end and len(row.cells) < usual_width:
            raise SheetError(f"line {row.line} stops short, as in half a copy; copy the sheet again, or end that line")
        if not has_header:
            usual_width = min(len(row.cells), columns.width())
        # A URL counts under any heading, so that a token never goes to a server that it isn't for.
        any_url = next((cell for cell in row.cells if URL.fullmatch(cell)), "")
        entries.append(
            Entry(row.line, row.cell(columns.name), row.cell(columns.token), row.cell(columns.server) or any_url)
        )
    return entries


def refuse_a_near_name(entries: list[Entry], host: str) -> None:
    """node07 isn't taken for node07.hpc.example, since two sites may each have a node07. Nor should it spend a code."""
    if any(host in (entry.name.lower(), GPU_SUFFIX.sub("", entry.name.lower())) for entry in entries):
        return
    for entry in entries:
        other = GPU_SUFFIX.sub("", entry.name.lower())
        if entry.token and (other.startswith(f"{host}.") or host.startswith(f"{other}.")):
            raise SheetError(
                f"line {entry.line} is for {other}, and this host is called {host}; if that is this host, "
                f"set name in its meris_agent_config to {other}, and if not, use both hosts' full names"
            )


def own_sheet(entries: list[Entry], name: str, mode: str) -> str:
    """The host's lines, under a header."""
    host = name.strip().lower()
    # The mode decides, because a host called lab must not get the token of a host called lab-gpu1.
    suffix = GPU_SUFFIX.pattern if mode.strip().lower() == "per-card" else ""
    own_name = re.compile(re.escape(host) + suffix)
    own = [entry for entry in entries if own_name.fullmatch(entry.name.lower())]
    refuse_a_near_name(entries, host)
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(["name", "token", "server"])
    writer.writerows([entry.name, entry.token, entry.server] for entry in own)
    return output.getvalue()


def skipped_lines(entries: list[Entry]) -> list[int]:
    return [entry.line for entry in entries if not (entry.name and entry.token)]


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
        try:
            entries = read_entries(decode(sheet))
            own = own_sheet(entries, str(options["name"]), options["mode"])
        except SheetError as error:
            raise AnsibleError(f"the sheet of tokens {path}: {error}") from None
        skipped = skipped_lines(entries)
        if skipped:
            Display().warning(f"{path}: skipped {len(skipped)} line(s) with no name or token, from line {skipped[0]}")
        return [own]

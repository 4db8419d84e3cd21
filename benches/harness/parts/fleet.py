"""`meris-agent fleet` over 500 hosts, a tenth of them silent."""

import json
import socket
import time
from contextlib import AsyncExitStack

from aiohttp import web

from ..rig import Rig
from ..verdict import Invalid, Verdict

CARDS = 8
HOSTS = 500
SILENT_EVERY = 10
FIRST_PORT = 20_000
NOT_ALL_READY = 1


async def start_hosts(stack: AsyncExitStack, status: str) -> dict[str, bool]:
    """Gives each host's address, and whether it is silent. The others all answer with the same real status."""

    async def answer(_: web.Request) -> web.Response:
        return web.json_response(text=status)

    app = web.Application()
    app.add_routes([web.get("/status", answer)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)

    hosts = {}
    for port in range(FIRST_PORT, FIRST_PORT + HOSTS):
        is_silent = port % SILENT_EVERY == SILENT_EVERY - 1
        hosts[f"127.0.0.1:{port}"] = is_silent
        if is_silent:
            # The kernel completes the connection, and nothing ever reads from it.
            stack.enter_context(socket.create_server(("127.0.0.1", port)))
        else:
            await web.TCPSite(runner, "127.0.0.1", port).start()
    return hosts


async def run(rig: Rig) -> list[Verdict]:
    agent = await rig.agent(rig.cards(CARDS))
    targets = rig.folder / "targets"
    async with AsyncExitStack() as stack:
        hosts = await start_hosts(stack, await agent.scrape("status"))
        targets.write_text("\n".join(hosts))
        start = time.monotonic()
        table = await agent.run_command("fleet", "--targets", targets, exit_code=NOT_ALL_READY)
        elapsed = time.monotonic() - start
        report = await agent.run_command("fleet", "--targets", targets, "--json", exit_code=NOT_ALL_READY)

    if any(host not in table for host in hosts):
        raise Invalid("the table lacks a row for some host")
    rows = json.loads(report)["hosts"]
    if [row["target"] for row in rows] != list(hosts):
        raise Invalid("the JSON doesn't list the hosts in the order given")
    for row in rows:
        if bool(row["error"]) != hosts[row["target"]]:
            raise Invalid(f"only silent hosts should have an error, but {row['target']} has {row['error']!r}")
    return [Verdict(f"`fleet` over {HOSTS} hosts, {HOSTS // SILENT_EVERY} of them silent", elapsed, 10, "s")]

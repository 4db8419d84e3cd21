"""The server's side of the protocol over TLS, noting when each status and each close arrives."""

import asyncio
import secrets
import socket
import struct
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web

from . import certificates
from .cards import Card
from .verdict import Invalid
from .waiting import polling

PORT = 8443
STATUS_SECONDS = 5
PING_SECONDS = 20
GOING_AWAY = 1001
CONFIG = {"allocation": 100, "lentVramMb": 24564, "concurrency": 2, "paused": False, "autoYield": True}
# Up to `tcpi_last_data_recv` of the kernel's `tcp_info`: milliseconds since data last came.
TCP_INFO = struct.Struct("52xI")


@dataclass(frozen=True)
class Status:
    handled: float
    # By the kernel's coarser clock, but free of the time that this server takes to work through a burst.
    arrived: float
    busy: bool


@dataclass
class Session:
    websocket: web.WebSocketResponse
    transport: asyncio.Transport
    card_name: str
    statuses: list[Status] = field(default_factory=list)
    ended_at: float | None = None
    close_code: int | None = None

    def note_status(self, busy: bool) -> None:
        info = self.transport.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCP_INFO.size)
        now = time.monotonic()
        self.statuses.append(Status(now, now - TCP_INFO.unpack(info)[0] / 1000, busy))

    async def withdrawn(self) -> float:
        """Waits until the agent closes the connection because it has no card to offer. Returns when that arrived."""
        async for _ in polling(f"the session of {self.card_name} to close", seconds=15, interval=0.01):
            if self.ended_at is not None:
                break
        if self.ended_at is None or self.close_code != GOING_AWAY:
            raise Invalid(f"the session of {self.card_name} ended with {self.close_code}, not {GOING_AWAY}")
        return self.ended_at

    async def time_to_busy(self, start: float) -> float:
        """Waits for a status that says busy. Returns the seconds from `start`, when the session must have been idle."""
        before = [status for status in self.statuses if status.handled < start]
        if before[-1].busy:
            raise Invalid(f"{self.card_name} was reported busy while it was idle")
        async for _ in polling(f"{self.card_name} to be reported busy", seconds=30):
            busy = [status for status in self.statuses[len(before) :] if status.busy]
            if busy:
                break
        return busy[0].handled - start

    async def keep_pinging(self) -> None:
        with suppress(ConnectionError):
            while True:
                await asyncio.sleep(PING_SECONDS)
                await self.websocket.ping()


class Server:
    url = f"https://127.0.0.1:{PORT}"

    def __init__(self, folder: Path) -> None:
        self.authority, self.tls = certificates.issue(folder)
        self.tokens: set[str] = set()
        self.sessions: dict[str, Session] = {}
        self.welcomed = 0
        self.declined = 0

    async def start(self) -> None:
        app = web.Application()
        app.add_routes([web.get("/api/worker/ws", self.converse)])
        self.runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self.runner.setup()
        self.site = web.TCPSite(self.runner, "127.0.0.1", PORT, ssl_context=self.tls, backlog=4096)
        await self.site.start()

    async def stop(self) -> None:
        """Like a crash: no session gets a close frame."""
        await self.site.stop()
        for session in self.sessions.values():
            session.transport.abort()
        await self.runner.cleanup()

    def reporting(self) -> list[Session]:
        return [session for session in self.sessions.values() if session.statuses]

    async def session_of(self, card: Card) -> Session:
        """Waits until a session offers the card, in per-card mode."""
        async for _ in polling(f"a session of {card.name}"):
            offering = [session for session in self.reporting() if session.card_name == card.name]
            if offering:
                break
        return offering[0]

    async def no_sessions(self) -> None:
        async for _ in polling("the sessions to end"):
            if not self.sessions:
                return

    def new_token(self) -> str:
        token = f"mw_{secrets.token_hex(24)}"
        self.tokens.add(token)
        return token

    async def converse(self, request: web.Request) -> web.WebSocketResponse:
        websocket = web.WebSocketResponse()
        # An agent that is stopping may leave at any point, which `receive_json` reports as a TypeError.
        with suppress(ConnectionError, TypeError):
            await websocket.prepare(request)
            hello = await websocket.receive_json()
            if hello["token"] not in self.tokens:
                await websocket.close(code=4001)
            elif request.transport:
                await self.hold(hello["token"], Session(websocket, request.transport, hello["gpu"]["name"]))
        return websocket

    async def hold(self, token: str, session: Session) -> None:
        self.sessions[token] = session
        self.welcomed += 1
        pings = asyncio.create_task(session.keep_pinging())
        try:
            await session.websocket.send_json({"type": "welcome", "workerId": "w", "name": "bench", "config": CONFIG})
            async for frame in session.websocket:
                if frame.type != web.WSMsgType.TEXT or session.transport.is_closing():
                    break
                message = frame.json()
                if message["type"] == "status":
                    session.note_status(message["busy"])
                if message["type"] == "error":
                    self.declined += 1
        finally:
            session.ended_at = time.monotonic()
            session.close_code = session.websocket.close_code
            pings.cancel()
            if self.sessions.get(token) is session:
                del self.sessions[token]

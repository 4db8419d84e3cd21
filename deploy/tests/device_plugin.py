"""A stand-in for AMD's device plugin: it offers simulated cards to the real kubelet, by their PCI addresses."""

import queue
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc
from rig import eventually

RESOURCE = "amd.com/gpu"
FOLDER = Path("/var/lib/kubelet/device-plugins")
SOCKET = FOLDER / "simulated.sock"


def field(tag: int, value: bytes) -> bytes:
    """A protobuf field that holds a short string or message. The plugin's messages need no other kind."""
    assert len(value) < 128
    return bytes([tag << 3 | 2, len(value)]) + value


@dataclass
class Allocation:
    card: str
    # When the kubelet asked for it, by time.monotonic(). The kubelet can list it only after that.
    time: float


class DevicePlugin:
    def __init__(self, cards: list[str]) -> None:
        self.cards = cards
        self.allocations: queue.Queue[Allocation] = queue.Queue()
        self.server: grpc.Server | None = None

    def start(self) -> None:
        """Also needed after a restart of the kubelet."""
        eventually(self.serve_and_register, "the kubelet to accept the device plugin")

    def serve_and_register(self) -> bool:
        # A kubelet that is starting deletes the plugins' sockets, so each attempt makes a new one.
        self.stop()
        handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda request, context: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self.list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(self.allocate),
        }
        service = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", handlers)
        self.server = grpc.server(ThreadPoolExecutor(4), [service])
        self.server.add_insecure_port(f"unix://{SOCKET}")
        self.server.start()
        self.register()
        return True

    def stop(self) -> None:
        if self.server:
            self.server.stop(grace=None).wait()

    def register(self) -> None:
        request = field(1, b"v1beta1") + field(2, SOCKET.name.encode()) + field(3, RESOURCE.encode())
        options = [("grpc.default_authority", "localhost")]
        with grpc.insecure_channel(f"unix://{FOLDER}/kubelet.sock", options) as channel:
            call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/v1beta1.Registration/Register")
            try:
                call(request, timeout=10)
            except grpc.RpcError as error:
                raise OSError(str(error)) from error

    def list_and_watch(self, request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        ended = threading.Event()
        context.add_callback(ended.set)
        yield b"".join(field(1, field(1, card.encode()) + field(2, b"Healthy")) for card in self.cards)
        ended.wait()

    def allocate(self, request: bytes, context: grpc.ServicerContext) -> bytes:
        """Serves a pod that has one container and asks for one card."""
        (card,) = (card for card in self.cards if card.encode() in request)
        self.allocations.put(Allocation(card, time.monotonic()))
        return field(1, b"")


@contextmanager
def device_plugin(cards: list[str]) -> Iterator[DevicePlugin]:
    plugin = DevicePlugin(cards)
    try:
        plugin.start()
        yield plugin
    finally:
        plugin.stop()

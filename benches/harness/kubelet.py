"""A stand-in for the kubelet's PodResourcesLister, on a Unix socket."""

from pathlib import Path
from typing import Self

from grpclib.const import Cardinality, Handler
from grpclib.encoding.base import CodecBase
from grpclib.server import Server, Stream

NAMESPACE = "bench"
OWN_POD = "meris-agent"
# With our own, the most pods that a kubelet runs by default.
OTHER_PODS = 109


def field(number: int, content: bytes) -> bytes:
    """A length-delimited protobuf field, the only kind that this answer needs."""
    header = [number << 3 | 2]
    length = len(content)
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    header.append(length)
    return bytes(header) + content


def pod(name: str, gpu: str | None = None) -> bytes:
    """One entry of a ListPodResourcesResponse."""
    container = field(1, b"main")
    if gpu:
        container += field(2, field(1, b"nvidia.com/gpu") + field(2, gpu.encode()))
    return field(1, field(1, name.encode()) + field(2, NAMESPACE.encode()) + field(3, container))


class AlreadyEncoded(CodecBase):
    __content_subtype__ = "proto"

    def encode(self, message: bytes, message_type: object) -> bytes:
        return message

    def decode(self, data: bytes, message_type: object) -> bytes:
        return data


class Kubelet:
    def __init__(self, socket: Path) -> None:
        self.socket = socket
        self.allocated_gpu: str | None = None
        self.calls = 0
        self.steady_pods = pod(OWN_POD) + b"".join(pod(f"service-{number}") for number in range(OTHER_PODS))
        self.server = Server([self], codec=AlreadyEncoded())

    def __mapping__(self) -> dict[str, Handler]:
        return {"/v1.PodResourcesLister/List": Handler(self.list_pods, Cardinality.UNARY_UNARY, bytes, bytes)}

    async def list_pods(self, stream: Stream[bytes, bytes]) -> None:
        await stream.recv_message()
        self.calls += 1
        answer = self.steady_pods
        if self.allocated_gpu:
            answer += pod("training", self.allocated_gpu)
        await stream.send_message(answer)

    async def __aenter__(self) -> Self:
        await self.server.start(path=str(self.socket))
        return self

    async def __aexit__(self, *_: object) -> None:
        self.server.close()

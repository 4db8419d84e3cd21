"""The other GPU exporters, each set to read once a second as the agent does."""

from . import install
from .cards import Cards
from .program import Program


class Peer(Program):
    def __init__(self, name: str, command: install.Arguments, cards: Cards, port: int, load_metric: str) -> None:
        super().__init__(name, command, cards.folder, port)
        self.cards = cards
        self.load_metric = load_metric


def all_smi(cards: Cards) -> Peer:
    port = 9090
    binary = install.private_copy(install.ALL_SMI, cards.folder)
    command = [str(binary), "api", "--interval=1", f"--port={port}"]
    return Peer(f"all-smi {install.ALL_SMI_VERSION}", command, cards, port, "all_smi_gpu_utilization")


def nvitop(cards: Cards) -> Peer:
    port = 8000
    install.private_interpreter(cards.folder)
    command = [str(install.NVITOP), "--hostname=bench", "--interval=1", f"--port={port}"]
    return Peer(f"nvitop-exporter {install.NVITOP_VERSION}", command, cards, port, "gpu_utilization_Percentage")

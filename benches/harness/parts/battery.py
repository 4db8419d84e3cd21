"""How often the driver is called for a laptop's GPU, on mains and on battery."""

import asyncio
from pathlib import Path

from ..rig import Rig
from ..verdict import Invalid, Verdict

SETTLE_SECONDS = 10
MAINS_SECONDS = 5
BATTERY_SECONDS = 30


def write_attributes(folder: Path, **attributes: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in attributes.items():
        (folder / name).write_text(f"{value}\n")


async def run(rig: Rig) -> list[Verdict]:
    agent = rig.new_agent(rig.cards(1))
    charger = agent.sysfs / "class/power_supply/AC"
    battery = agent.sysfs / "class/power_supply/BAT0"
    write_attributes(agent.sysfs / "bus/pci/devices/0000:01:00.0/power", control="auto", runtime_status="active")
    write_attributes(charger, type="Mains", online="1")
    write_attributes(battery, type="Battery", present="1", status="Charging", capacity="80")
    agent.start()
    await agent.connected()
    on_mains = (await agent.cards.count_calls(MAINS_SECONDS)).total() / MAINS_SECONDS
    if not on_mains:
        raise Invalid("no call was counted on mains either")

    write_attributes(charger, online="0")
    write_attributes(battery, status="Discharging")
    await rig.server.no_sessions()
    await asyncio.sleep(SETTLE_SECONDS)
    on_battery = (await agent.cards.count_calls(BATTERY_SECONDS)).total()
    agent.check_running()

    print(f"on mains: {on_mains:.1f} calls a second")
    return [Verdict(f"driver calls for a laptop's GPU in {BATTERY_SECONDS} s on battery", on_battery, 0)]

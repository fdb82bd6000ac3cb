"""Options that only the simulator reads."""

import re
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from p2pdml.errors import InputError
from p2pdml.options.common import CommonOptions, flag

_FAULT = re.compile(
    r"(?P<kind>crash|partition|one-way|stall|corrupt):(?P<who>[^@]+)"
    r"@(?P<start>\d{1,12})(\.\.(?P<end>\d{1,12}))?"
)


@dataclass(frozen=True)
class Fault:
    """Strikes before round `start`, and heals before round `end` if there is one."""

    kind: str
    who: tuple[str, ...]
    start: int
    end: int | None = None


@dataclass(frozen=True, kw_only=True)
class SimulationOptions(CommonOptions):
    timed: Annotated[
        bool,
        Meta(description="Simulate latency, bandwidth and speed, in place of lockstep rounds."),
    ] = False
    latency_ms: (
        Annotated[
            float,
            Meta(ge=0, le=60_000, description="One-way delay of links that set none. Default: 1."),
        ]
        | None
    ) = None
    bandwidth_mbit: (
        Annotated[
            float,
            Meta(ge=0.001, le=1e9, description="Each way, for hosts that set none. Default: any."),
        ]
        | None
    ) = None
    step_ms: (
        Annotated[float, Meta(gt=0, le=1e9, description="A step's length at speed 1. Default: 1.")]
        | None
    ) = None
    faults: Annotated[
        str,
        Meta(
            description="Faults by round, separated by commas: crash:3@100 (@100..200 restarts "
            "it), stall:root@100..200, partition:0+1@100..200, one-way:0+1@100..200, "
            "corrupt:0+1@100 (they publish their models times -10)."
        ),
    ] = ""

    def fault_list(self) -> list[Fault]:
        """
        >>> SimulationOptions(faults="crash:3@10, partition:0+1@5..20").fault_list()[1]
        Fault(kind='partition', who=('0', '1'), start=5, end=20)
        """
        return [_parse_fault(text.strip()) for text in self.faults.split(",") if text.strip()]

    def check(self) -> None:
        super().check()
        self.fault_list()
        for name in ("latency_ms", "bandwidth_mbit", "step_ms"):
            if getattr(self, name) is not None and not self.timed:
                raise InputError(f"{flag(name)} has no effect on lockstep rounds; add --timed")


def _parse_fault(text: str) -> Fault:
    match = _FAULT.fullmatch(text)
    if match is None:
        raise InputError(
            f"--faults cannot read {text!r}; write KIND:NODES@ROUND or KIND:NODES@ROUND..ROUND, "
            "where KIND is crash, stall, partition, one-way or corrupt, as in crash:3@100"
        )
    start, end = int(match["start"]), int(match["end"]) if match["end"] else None
    fault = Fault(match["kind"], tuple(match["who"].split("+")), start, end)
    if end is not None and end <= start:
        raise InputError(f"--faults {text!r} ends before it starts; swap the two rounds")
    if fault.kind == "one-way" and len(fault.who) != 2:
        raise InputError(f"--faults {text!r} needs a sender and a receiver, as in one-way:0+1@100")
    return fault

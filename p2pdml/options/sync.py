"""Options that choose when nodes sync, how, and how patient they are with each other."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from p2pdml.errors import InputError
from p2pdml.options.common import CommonOptions

ProtocolName = Literal["dynamic", "periodic", "fedavg", "gossip", "nosync", "serial", "at-end"]

_SILENCE_S = {"local": 10.0, "lan": 6.0, "wan": 30.0}
_SCHEDULE = re.compile(r"(?P<start>[^/]+)(?P<falls>/(t|(?P<root>sqrt\(t\))|t\^(?P<power>.+)))?")


@dataclass(frozen=True, kw_only=True)
class SyncOptions(CommonOptions):
    topology: Annotated[
        str,
        Meta(
            description="ring, knn:K, tree:R, mesh, star, hierarchical:R, random-regular:D, "
            "small-world:K, grid, or a graph file."
        ),
    ] = "ring"
    protocol: Annotated[ProtocolName, Meta(description="When nodes average.")] = "dynamic"
    delta: Annotated[
        str | float,
        Meta(
            description="How far a model may drift, as a squared distance: auto, a number, "
            "or a schedule such as 10/sqrt(t), 10/t or 10/t^0.7."
        ),
    ] = "auto"
    period: Annotated[int, Meta(ge=1, description="Steps between checks.")] = 1
    aggregate: Annotated[
        Literal["mean", "median", "radon"], Meta(description="How models are combined.")
    ] = "mean"
    compress: Annotated[
        float,
        Meta(ge=0, le=0.5, description="Round drifts to this relative squared error, e.g. 0.01."),
    ] = 0.0
    fraction: Annotated[
        float, Meta(gt=0, le=1, description="The share of nodes that fedavg samples each round.")
    ] = 1.0
    balance_limit: (
        Annotated[
            int,
            Meta(
                ge=0,
                description="Most learners in one balancing group; 0 for full syncs only. "
                "Default: chosen from the graph and the model's size.",
            ),
        ]
        | None
    ) = None
    overlap: Annotated[
        int,
        Meta(ge=0, description="Steps that a violator may train on while it waits for its sync."),
    ] = 0
    network: (
        Annotated[
            Literal["local", "lan", "wan"],
            Meta(
                description="Tunes timeouts and chunk sizes for these links. "
                "Default: local, or lan across hosts."
            ),
        ]
        | None
    ) = None
    timeout: (
        Annotated[
            float,
            Meta(
                ge=0.5,
                le=3600,
                description="Seconds of silence after which a link counts as dead. "
                "Default: 10 local, 6 lan, 30 wan.",
            ),
        ]
        | None
    ) = None
    rejoin_timeout: (
        Annotated[
            float,
            Meta(
                ge=0,
                le=1e6,
                description="Seconds to wait for a site that has become unreachable, before "
                "training on without it. Default: 5 times --timeout.",
            ),
        ]
        | None
    ) = None
    start_timeout: Annotated[
        float, Meta(gt=0, le=1e6, description="Seconds to wait for the whole roster at the start.")
    ] = 600.0
    no_bridges: Annotated[
        bool, Meta(description="Never add edges, even to bridge the gap that a dead node leaves.")
    ] = False

    @property
    def silence_s(self) -> float:
        return self.timeout or _SILENCE_S[self.network or "local"]

    @property
    def rejoin_timeout_s(self) -> float:
        return 5 * self.silence_s if self.rejoin_timeout is None else self.rejoin_timeout

    def schedule(self) -> tuple[float, float] | None:
        """(c, p) for the threshold c / t^p, or None for `auto`.

        >>> SyncOptions(delta="10/sqrt(t)").schedule(), SyncOptions(delta=2).schedule()
        ((10.0, 0.5), (2.0, 0.0))
        """
        if self.delta == "auto":
            return None
        start = power = math.nan
        if match := _SCHEDULE.fullmatch(str(self.delta).replace(" ", "")):
            implied = 0.5 if match["root"] else 1.0 if match["falls"] else 0.0
            start, power = _number(match["start"]), _number(match["power"] or implied)
        if not (0 <= start < math.inf and 0 <= power <= 4):
            raise InputError(
                f"--delta cannot be {self.delta!r}; give auto, a number of 0 or more, "
                "or a schedule such as 10/sqrt(t), 10/t or 10/t^0.7"
            )
        return start, power

    def check(self) -> None:
        super().check()
        self.schedule()
        protocol = self.protocol
        dynamic_only = {
            "--delta": self.delta != "auto",
            "--balance-limit": self.balance_limit is not None,
            "--overlap": self.overlap > 0,
        }
        for option, given in dynamic_only.items():
            if given and protocol != "dynamic":
                raise InputError(f"{option} has no effect on --protocol {protocol}; leave it out")
        if self.fraction < 1 and protocol != "fedavg":
            raise InputError("--fraction samples nodes for FedAvg; add --protocol fedavg")
        if self.compress and protocol not in ("dynamic", "periodic"):
            raise InputError(
                f"--compress rounds drifts from a shared reference, and --protocol {protocol} "
                "sends none; use dynamic or periodic"
            )
        if self.aggregate != "mean":
            self._check_robust_aggregate()

    def _check_robust_aggregate(self) -> None:
        chosen = f"--aggregate {self.aggregate}"
        if self.protocol in ("gossip", "nosync", "serial"):
            raise InputError(
                f"{chosen} combines all models at once, which --protocol {self.protocol} never "
                "does; use dynamic, periodic, fedavg or at-end"
            )
        if self.balance_limit:
            raise InputError(
                f"{chosen} of a few nodes would change that of all, so it cannot balance; "
                "leave out --balance-limit"
            )
        if self.compress:
            raise InputError(
                f"--compress makes up for rounding in later sums, and {chosen} is no sum; "
                "leave one of them out"
            )


def _number(text: str | float) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan

from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Frame(_message.Message):
    __slots__ = ("up", "down", "wake", "invite", "answer", "sum", "result", "release", "pace", "gossip", "supplement", "fragment", "hello", "link_state", "inquiry", "offer", "agreed", "done", "close", "signed_roster", "report", "records", "plan", "shortfall", "probe", "busy")
    UP_FIELD_NUMBER: _ClassVar[int]
    DOWN_FIELD_NUMBER: _ClassVar[int]
    WAKE_FIELD_NUMBER: _ClassVar[int]
    INVITE_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    SUM_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    PACE_FIELD_NUMBER: _ClassVar[int]
    GOSSIP_FIELD_NUMBER: _ClassVar[int]
    SUPPLEMENT_FIELD_NUMBER: _ClassVar[int]
    FRAGMENT_FIELD_NUMBER: _ClassVar[int]
    HELLO_FIELD_NUMBER: _ClassVar[int]
    LINK_STATE_FIELD_NUMBER: _ClassVar[int]
    INQUIRY_FIELD_NUMBER: _ClassVar[int]
    OFFER_FIELD_NUMBER: _ClassVar[int]
    AGREED_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    CLOSE_FIELD_NUMBER: _ClassVar[int]
    SIGNED_ROSTER_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    SHORTFALL_FIELD_NUMBER: _ClassVar[int]
    PROBE_FIELD_NUMBER: _ClassVar[int]
    BUSY_FIELD_NUMBER: _ClassVar[int]
    up: Up
    down: Down
    wake: Wake
    invite: Invite
    answer: Answer
    sum: Sum
    result: Result
    release: Release
    pace: Pace
    gossip: Gossip
    supplement: Supplement
    fragment: Fragment
    hello: Hello
    link_state: LinkState
    inquiry: Inquiry
    offer: Offer
    agreed: Agreed
    done: Done
    close: Close
    signed_roster: SignedRoster
    report: Report
    records: Records
    plan: Plan
    shortfall: Shortfall
    probe: Probe
    busy: Busy
    def __init__(self, up: _Optional[_Union[Up, _Mapping]] = ..., down: _Optional[_Union[Down, _Mapping]] = ..., wake: _Optional[_Union[Wake, _Mapping]] = ..., invite: _Optional[_Union[Invite, _Mapping]] = ..., answer: _Optional[_Union[Answer, _Mapping]] = ..., sum: _Optional[_Union[Sum, _Mapping]] = ..., result: _Optional[_Union[Result, _Mapping]] = ..., release: _Optional[_Union[Release, _Mapping]] = ..., pace: _Optional[_Union[Pace, _Mapping]] = ..., gossip: _Optional[_Union[Gossip, _Mapping]] = ..., supplement: _Optional[_Union[Supplement, _Mapping]] = ..., fragment: _Optional[_Union[Fragment, _Mapping]] = ..., hello: _Optional[_Union[Hello, _Mapping]] = ..., link_state: _Optional[_Union[LinkState, _Mapping]] = ..., inquiry: _Optional[_Union[Inquiry, _Mapping]] = ..., offer: _Optional[_Union[Offer, _Mapping]] = ..., agreed: _Optional[_Union[Agreed, _Mapping]] = ..., done: _Optional[_Union[Done, _Mapping]] = ..., close: _Optional[_Union[Close, _Mapping]] = ..., signed_roster: _Optional[_Union[SignedRoster, _Mapping]] = ..., report: _Optional[_Union[Report, _Mapping]] = ..., records: _Optional[_Union[Records, _Mapping]] = ..., plan: _Optional[_Union[Plan, _Mapping]] = ..., shortfall: _Optional[_Union[Shortfall, _Mapping]] = ..., probe: _Optional[_Union[Probe, _Mapping]] = ..., busy: _Optional[_Union[Busy, _Mapping]] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("wire_version", "node", "session", "incarnation", "earlier_links", "roster_version")
    WIRE_VERSION_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    EARLIER_LINKS_FIELD_NUMBER: _ClassVar[int]
    ROSTER_VERSION_FIELD_NUMBER: _ClassVar[int]
    wire_version: int
    node: int
    session: int
    incarnation: int
    earlier_links: int
    roster_version: int
    def __init__(self, wire_version: _Optional[int] = ..., node: _Optional[int] = ..., session: _Optional[int] = ..., incarnation: _Optional[int] = ..., earlier_links: _Optional[int] = ..., roster_version: _Optional[int] = ...) -> None: ...

class SignedRoster(_message.Message):
    __slots__ = ("content",)
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    content: bytes
    def __init__(self, content: _Optional[bytes] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("content",)
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    content: bytes
    def __init__(self, content: _Optional[bytes] = ...) -> None: ...

class Fragment(_message.Message):
    __slots__ = ("content", "last")
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    content: bytes
    last: bool
    def __init__(self, content: _Optional[bytes] = ..., last: _Optional[bool] = ...) -> None: ...

class LinkState(_message.Message):
    __slots__ = ("origin", "sequence", "down", "bridges")
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    DOWN_FIELD_NUMBER: _ClassVar[int]
    BRIDGES_FIELD_NUMBER: _ClassVar[int]
    origin: int
    sequence: int
    down: _containers.RepeatedScalarFieldContainer[int]
    bridges: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, origin: _Optional[int] = ..., sequence: _Optional[int] = ..., down: _Optional[_Iterable[int]] = ..., bridges: _Optional[_Iterable[int]] = ...) -> None: ...

class Inquiry(_message.Message):
    __slots__ = ("view", "topic")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    TOPIC_FIELD_NUMBER: _ClassVar[int]
    view: int
    topic: str
    def __init__(self, view: _Optional[int] = ..., topic: _Optional[str] = ...) -> None: ...

class Offer(_message.Message):
    __slots__ = ("view", "topic", "content")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    TOPIC_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    view: int
    topic: str
    content: bytes
    def __init__(self, view: _Optional[int] = ..., topic: _Optional[str] = ..., content: _Optional[bytes] = ...) -> None: ...

class Agreed(_message.Message):
    __slots__ = ("topic", "content")
    TOPIC_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    topic: str
    content: bytes
    def __init__(self, topic: _Optional[str] = ..., content: _Optional[bytes] = ...) -> None: ...

class Pace(_message.Message):
    __slots__ = ("view", "stage")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    view: int
    stage: int
    def __init__(self, view: _Optional[int] = ..., stage: _Optional[int] = ...) -> None: ...

class Wake(_message.Message):
    __slots__ = ("view", "round", "tick", "moments")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    TICK_FIELD_NUMBER: _ClassVar[int]
    MOMENTS_FIELD_NUMBER: _ClassVar[int]
    view: int
    round: int
    tick: int
    moments: bool
    def __init__(self, view: _Optional[int] = ..., round: _Optional[int] = ..., tick: _Optional[int] = ..., moments: _Optional[bool] = ...) -> None: ...

class Up(_message.Message):
    __slots__ = ("view", "index", "payloads", "round", "weights", "reference", "generation", "standing", "barrier", "wants", "example_count", "moments", "square_sum", "adaptive")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    STANDING_FIELD_NUMBER: _ClassVar[int]
    BARRIER_FIELD_NUMBER: _ClassVar[int]
    WANTS_FIELD_NUMBER: _ClassVar[int]
    EXAMPLE_COUNT_FIELD_NUMBER: _ClassVar[int]
    MOMENTS_FIELD_NUMBER: _ClassVar[int]
    SQUARE_SUM_FIELD_NUMBER: _ClassVar[int]
    ADAPTIVE_FIELD_NUMBER: _ClassVar[int]
    view: int
    index: int
    payloads: _containers.RepeatedScalarFieldContainer[bytes]
    round: int
    weights: _containers.RepeatedScalarFieldContainer[float]
    reference: int
    generation: int
    standing: int
    barrier: int
    wants: bool
    example_count: float
    moments: bool
    square_sum: float
    adaptive: bool
    def __init__(self, view: _Optional[int] = ..., index: _Optional[int] = ..., payloads: _Optional[_Iterable[bytes]] = ..., round: _Optional[int] = ..., weights: _Optional[_Iterable[float]] = ..., reference: _Optional[int] = ..., generation: _Optional[int] = ..., standing: _Optional[int] = ..., barrier: _Optional[int] = ..., wants: _Optional[bool] = ..., example_count: _Optional[float] = ..., moments: _Optional[bool] = ..., square_sum: _Optional[float] = ..., adaptive: _Optional[bool] = ...) -> None: ...

class Down(_message.Message):
    __slots__ = ("view", "index", "payloads", "round", "generation", "barrier", "example_count", "moments", "gain")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    BARRIER_FIELD_NUMBER: _ClassVar[int]
    EXAMPLE_COUNT_FIELD_NUMBER: _ClassVar[int]
    MOMENTS_FIELD_NUMBER: _ClassVar[int]
    GAIN_FIELD_NUMBER: _ClassVar[int]
    view: int
    index: int
    payloads: _containers.RepeatedScalarFieldContainer[bytes]
    round: int
    generation: int
    barrier: int
    example_count: float
    moments: bool
    gain: float
    def __init__(self, view: _Optional[int] = ..., index: _Optional[int] = ..., payloads: _Optional[_Iterable[bytes]] = ..., round: _Optional[int] = ..., generation: _Optional[int] = ..., barrier: _Optional[int] = ..., example_count: _Optional[float] = ..., moments: _Optional[bool] = ..., gain: _Optional[float] = ...) -> None: ...

class Records(_message.Message):
    __slots__ = ("view", "records")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    view: int
    records: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, view: _Optional[int] = ..., records: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Plan(_message.Message):
    __slots__ = ("view", "content")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    view: int
    content: bytes
    def __init__(self, view: _Optional[int] = ..., content: _Optional[bytes] = ...) -> None: ...

class Shortfall(_message.Message):
    __slots__ = ("view", "node", "merged_fraction", "is_represented")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    MERGED_FRACTION_FIELD_NUMBER: _ClassVar[int]
    IS_REPRESENTED_FIELD_NUMBER: _ClassVar[int]
    view: int
    node: int
    merged_fraction: float
    is_represented: bool
    def __init__(self, view: _Optional[int] = ..., node: _Optional[int] = ..., merged_fraction: _Optional[float] = ..., is_represented: _Optional[bool] = ...) -> None: ...

class Probe(_message.Message):
    __slots__ = ("view",)
    VIEW_FIELD_NUMBER: _ClassVar[int]
    view: int
    def __init__(self, view: _Optional[int] = ...) -> None: ...

class Busy(_message.Message):
    __slots__ = ("view", "node")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    view: int
    node: int
    def __init__(self, view: _Optional[int] = ..., node: _Optional[int] = ...) -> None: ...

class Done(_message.Message):
    __slots__ = ("view",)
    VIEW_FIELD_NUMBER: _ClassVar[int]
    view: int
    def __init__(self, view: _Optional[int] = ...) -> None: ...

class Close(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Invite(_message.Message):
    __slots__ = ("view", "reference", "pull", "tick")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    PULL_FIELD_NUMBER: _ClassVar[int]
    TICK_FIELD_NUMBER: _ClassVar[int]
    view: int
    reference: int
    pull: bool
    tick: int
    def __init__(self, view: _Optional[int] = ..., reference: _Optional[int] = ..., pull: _Optional[bool] = ..., tick: _Optional[int] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("view", "accepted")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    view: int
    accepted: bool
    def __init__(self, view: _Optional[int] = ..., accepted: _Optional[bool] = ...) -> None: ...

class Sum(_message.Message):
    __slots__ = ("view", "index", "payloads", "weight", "threshold", "violations", "edges", "declined", "example_count", "tick")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    VIOLATIONS_FIELD_NUMBER: _ClassVar[int]
    EDGES_FIELD_NUMBER: _ClassVar[int]
    DECLINED_FIELD_NUMBER: _ClassVar[int]
    EXAMPLE_COUNT_FIELD_NUMBER: _ClassVar[int]
    TICK_FIELD_NUMBER: _ClassVar[int]
    view: int
    index: int
    payloads: _containers.RepeatedScalarFieldContainer[bytes]
    weight: float
    threshold: float
    violations: int
    edges: _containers.RepeatedScalarFieldContainer[int]
    declined: _containers.RepeatedScalarFieldContainer[int]
    example_count: float
    tick: int
    def __init__(self, view: _Optional[int] = ..., index: _Optional[int] = ..., payloads: _Optional[_Iterable[bytes]] = ..., weight: _Optional[float] = ..., threshold: _Optional[float] = ..., violations: _Optional[int] = ..., edges: _Optional[_Iterable[int]] = ..., declined: _Optional[_Iterable[int]] = ..., example_count: _Optional[float] = ..., tick: _Optional[int] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("view", "index", "payloads", "everyone", "example_count")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    EVERYONE_FIELD_NUMBER: _ClassVar[int]
    EXAMPLE_COUNT_FIELD_NUMBER: _ClassVar[int]
    view: int
    index: int
    payloads: _containers.RepeatedScalarFieldContainer[bytes]
    everyone: bool
    example_count: float
    def __init__(self, view: _Optional[int] = ..., index: _Optional[int] = ..., payloads: _Optional[_Iterable[bytes]] = ..., everyone: _Optional[bool] = ..., example_count: _Optional[float] = ...) -> None: ...

class Release(_message.Message):
    __slots__ = ("view", "escalate")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    ESCALATE_FIELD_NUMBER: _ClassVar[int]
    view: int
    escalate: bool
    def __init__(self, view: _Optional[int] = ..., escalate: _Optional[bool] = ...) -> None: ...

class Gossip(_message.Message):
    __slots__ = ("view", "index", "payloads", "weight")
    VIEW_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    view: int
    index: int
    payloads: _containers.RepeatedScalarFieldContainer[bytes]
    weight: float
    def __init__(self, view: _Optional[int] = ..., index: _Optional[int] = ..., payloads: _Optional[_Iterable[bytes]] = ..., weight: _Optional[float] = ...) -> None: ...

class Supplement(_message.Message):
    __slots__ = ("content",)
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    content: bytes
    def __init__(self, content: _Optional[bytes] = ...) -> None: ...

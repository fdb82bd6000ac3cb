"""Single questions to running nodes."""

import asyncio
from collections.abc import Sequence
from typing import Any

import grpc

from p2pdml.errors import PeerError
from p2pdml.network import frames
from p2pdml.network.channels import Identity, LinkLimits, make_channel
from p2pdml.network.frames import Report, SignedRoster
from p2pdml.network.grpc_transport import SERVICE
from p2pdml.network.reasons import explain

type Question = Report | SignedRoster

METHODS = {Report: "Status", SignedRoster: "SwapRosters"}
_MOST_AT_ONCE = 128


class ShutOutError(PeerError):
    """The node's roster no longer has the caller."""


async def ask(channel: grpc.aio.Channel, question: Question, timeout_s: float) -> bytes:
    """The answer's content. Raises PeerError with the reason if there is none."""
    method: Any = channel.unary_unary(f"/{SERVICE}/{METHODS[type(question)]}")
    try:
        frame = await method(frames.encode(question)[0], timeout=timeout_s)
    except grpc.aio.AioRpcError as error:
        kind = ShutOutError if error.code() is grpc.StatusCode.UNAUTHENTICATED else PeerError
        raise kind(explain(error.details() or "no answer")) from error
    return content_of(frame, type(question))


def content_of(frame: bytes, kind: type[Question]) -> bytes:
    message = frames.decode(frame)
    if not isinstance(message, kind):
        raise PeerError(f"it sent a {type(message).__name__} frame where a {kind.__name__} belongs")
    return message.content


def ask_all(
    identity: Identity, targets: Sequence[tuple[str, str]], question: Question, timeout_s: float
) -> list[bytes | PeerError]:
    """Put one question to each certified name at its address, all at once."""
    limits, turns = LinkLimits(2 * timeout_s, 1 << 20), asyncio.Semaphore(_MOST_AT_ONCE)

    async def ask_one(name: str, address: str) -> bytes | PeerError:
        async with turns, make_channel(identity, name, address, limits) as channel:
            try:
                return await ask(channel, question, timeout_s)
            except PeerError as error:
                return error

    async def gather() -> list[bytes | PeerError]:
        return await asyncio.gather(*(ask_one(*target) for target in targets))

    return asyncio.run(gather())

"""The standard gRPC health service. A node is SERVING once it trains or relays."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from p2pdml.errors import InputError
from p2pdml.network.grpc_transport import SERVICE

_MOST_PROBES = 64


class Health:
    def __init__(self) -> None:
        self._servicer = health.aio.HealthServicer()
        self._is_serving: bool | None = None

    async def set(self, *, is_serving: bool) -> None:
        if is_serving != self._is_serving:
            self._is_serving, answers = is_serving, health_pb2.HealthCheckResponse
            for service in ("", SERVICE):
                status = answers.SERVING if is_serving else answers.NOT_SERVING
                await self._servicer.set(service, status)

    def add_to(self, server: grpc.aio.Server, vet: Callable[[Any], Awaitable[None]]) -> None:
        servicer = self._servicer

        class Vetted:
            def __getattr__(self, method: str) -> Callable[[Any, Any], Awaitable[Any]]:
                async def answer(request: Any, context: Any) -> Any:
                    await vet(context)
                    return await getattr(servicer, method)(request, context)

                return answer

        health_pb2_grpc.add_HealthServicer_to_server(Vetted(), server)

    @asynccontextmanager
    async def serve_in_plaintext(self, bind: str) -> AsyncIterator[None]:
        """For probes that cannot speak TLS, such as Kubernetes'. This port serves nothing else."""
        server = grpc.aio.server(
            options=[("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", 4096)],
            maximum_concurrent_rpcs=_MOST_PROBES,
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._servicer, server)
        try:
            server.add_insecure_port(bind)
        except RuntimeError as error:
            raise InputError(f"cannot listen on {bind}; choose another --health") from error
        await server.start()
        try:
            yield
        finally:
            await server.stop(None)

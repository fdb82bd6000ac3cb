"""Transports over gRPC and in memory, TLS, and the byte ledger."""

import os

# gRPC reads these once, as it loads. Its fork handlers crash children, such as DataLoader workers,
# that fork beside live streams; and its own resolver ignores parts of the system's set-up.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

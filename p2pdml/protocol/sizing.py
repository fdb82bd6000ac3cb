"""Piece sizes and tree shapes that suit a model's size, so that nobody has to choose them."""

from p2pdml.options.sync import SyncOptions

_KIB = 1024
# A piece and its header must fit one frame of 2 MiB.
LARGEST_PIECE_BYTES = 2000 * _KIB


def piece_bytes(model_bytes: int, options: SyncOptions) -> int:
    """On one machine each message costs time. Between hosts, small pieces fill the pipeline."""
    if options.network in (None, "local"):
        return LARGEST_PIECE_BYTES
    smallest = 256 * _KIB if options.compress else 64 * _KIB
    return min(max(model_bytes // 128, smallest), LARGEST_PIECE_BYTES)


def is_large(model_bytes: int) -> bool:
    """Whether sending the model takes longer than a hop does."""
    return model_bytes >= 64 * _KIB

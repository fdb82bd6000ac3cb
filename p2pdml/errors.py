"""Failures, by whose mistake they are. Each message names the cause and the remedy."""


class Error(Exception):
    """The run failed. Commands exit with status 1."""


class InputError(Error, ValueError):
    """The caller's options, files or model cannot be used. Commands exit with status 2."""


class PeerError(Error):
    """Another node sent something that breaks the protocol."""

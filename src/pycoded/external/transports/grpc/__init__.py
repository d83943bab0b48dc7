"""UTCP over gRPC. Needs the `grpc` extra."""

from pycoded.external.transports.grpc.client import connect

__all__ = ["connect"]

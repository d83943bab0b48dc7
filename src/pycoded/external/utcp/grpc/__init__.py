"""UTCP over gRPC. Needs the `grpc` extra."""

from pycoded.external.utcp.grpc.client import connect

__all__ = ["connect"]

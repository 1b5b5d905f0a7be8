"""The client for Tilewire, a gRPC service that runs matrix products and whole models on CPUs."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from tilewire import stages
from tilewire._channels import Tls
from tilewire._lengths import Length
from tilewire._local import LocalClient, local
from tilewire._transfer import CallInfo
from tilewire._value import Value
from tilewire.aio import AsyncClient, AsyncProgram
from tilewire.blocks import Blocks
from tilewire.client import Client, Program
from tilewire.errors import Error
from tilewire.graph import Graph
from tilewire.models import AsyncModel, Model, ModelInfo
from tilewire.quantization import Quantization, Quantized, Requantize
from tilewire.resident import Resident
from tilewire.tiles import Tiled, Tiling, tiled
from tilewire.views import Operand, View, view

__version__ = "0.1.0"

__all__ = [
    "AsyncClient",
    "AsyncModel",
    "AsyncProgram",
    "Blocks",
    "CallInfo",
    "Client",
    "Error",
    "Graph",
    "Length",
    "LocalClient",
    "Model",
    "ModelInfo",
    "Operand",
    "Program",
    "Quantization",
    "Quantized",
    "Requantize",
    "Resident",
    "Tiled",
    "Tiling",
    "Tls",
    "Value",
    "View",
    "local",
    "stages",
    "tiled",
    "view",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        """Imports `tilewire.dask` on first use, since Dask is optional and slow to load."""
        if name != "dask":
            raise AttributeError(f"module 'tilewire' has no attribute {name!r}")
        return importlib.import_module("tilewire.dask")

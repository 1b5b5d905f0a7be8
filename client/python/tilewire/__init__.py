"""The client for Tilewire, a gRPC service that runs matrix products and convolutions on CPUs."""

from tilewire import stages
from tilewire._builder import Value
from tilewire.blocks import Blocks
from tilewire.errors import Error
from tilewire.graph import Graph
from tilewire.quantization import Quantization, Quantized, Requantize
from tilewire.resident import Resident
from tilewire.tiles import Tiled, Tiling, tiled
from tilewire.views import Operand, View, view

__version__ = "0.1.0"

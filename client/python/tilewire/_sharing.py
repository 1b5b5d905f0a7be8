"""Places one attempt's operands and results in shared memory."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

import numpy as np

from tilewire import _arrays, _effects
from tilewire._arrays import Bytes
from tilewire._effects import Procedure
from tilewire._request import Request
from tilewire._shared_memory import Allocator, Place, Region, aligned

# Smaller ordinary arrays cost no more on the socket than in a staging region.
SMALLEST_STAGED = 64 << 10


@dataclass
class Sharing:
    """What an attempt keeps off the socket.

    Attributes:
        uploads: Positions in the request's uploads.
        downloads: Each result's staged bytes, or None where the server writes to `out` itself.
        staging: The region that holds the ordinary arrays.
    """

    uploads: set[int] = field(default_factory=set)
    downloads: dict[str, Bytes | None] = field(default_factory=dict)
    staging: Region | None = None


class SharingPlan:
    """Sorts a request's tensors: those that lie in a region, and those worth copying to one."""

    def __init__(self, request: Request, allocator: Allocator) -> None:
        self._request = request
        self._allocator = allocator
        self._placed_uploads: dict[int, Place] = {}
        self._placed_downloads: dict[str, Place] = {}
        self._staged_uploads: dict[int, _arrays.Dense] = {}
        self._staged_downloads: dict[str, int] = {}

        for index, (_, array) in enumerate(request.uploads):
            if place := allocator.locate(array):
                self._placed_uploads[index] = place
            elif array.nbytes >= SMALLEST_STAGED:
                self._staged_uploads[index] = _arrays.densify(array)
        for name, download in request.downloads.items():
            if (
                download.out is not None
                and download.in_place
                and (place := allocator.locate(download.out))
            ):
                self._placed_downloads[name] = place
            elif download.size is not None and download.size >= SMALLEST_STAGED:
                self._staged_downloads[name] = download.size

        sizes = [dense.core.nbytes for dense in self._staged_uploads.values()]
        self.staged_bytes = sum(map(aligned, [*sizes, *self._staged_downloads.values()]))

    @property
    def is_worthwhile(self) -> bool:
        """Whether any tensor would go through shared memory."""
        return bool(self.staged_bytes or self._placed_uploads or self._placed_downloads)

    def apply(self, path: str, give_up_at: float) -> Procedure[Sharing]:
        """Points the request at regions registered at `path`. After OSError it is unchanged."""
        sharing = Sharing()
        places = [*self._placed_uploads.values(), *self._placed_downloads.values()]
        regions = {place.region for place in places}
        if self.staged_bytes:
            sharing.staging = self._allocator.borrow(self.staged_bytes)
            regions.add(sharing.staging)
        ids = {}
        for region in regions:
            ids[region] = region.id_at(path) or (
                yield from _effects.offload(functools.partial(region.register, path, give_up_at))
            )

        for index, place in self._placed_uploads.items():
            self._point_upload(sharing, index, place, ids[place.region])
        for name, place in self._placed_downloads.items():
            options = self._request.downloads[name].options
            options.strides[:], options.offset = place.strides, place.offset
            place.write(options.shared, ids[place.region])
            sharing.downloads[name] = None
        if (staging := sharing.staging) is not None:
            yield from _effects.offload_if_large(
                self.staged_bytes, lambda: self._stage(sharing, staging, ids[staging])
            )
        return sharing

    def _stage(self, sharing: Sharing, region: Region, region_id: str) -> None:
        start = 0
        for index, (core, strides, offset) in self._staged_uploads.items():
            np.copyto(region.bytes(start, core.nbytes).view(core.dtype).reshape(core.shape), core)
            place = Place(region, start, core.nbytes, strides, offset)
            self._point_upload(sharing, index, place, region_id)
            start += aligned(core.nbytes)
        for name, size in self._staged_downloads.items():
            download = self._request.downloads[name]
            download.ask()
            Place(region, start, size, [], 0).write(download.options.shared, region_id)
            sharing.downloads[name] = region.bytes(start, size)
            start += aligned(size)

    def _point_upload(self, sharing: Sharing, index: int, place: Place, region_id: str) -> None:
        upload = self._request.uploads[index]
        upload.set_layout(place.strides, place.offset)
        place.write(upload.tensor.shared, region_id)
        sharing.uploads.add(index)

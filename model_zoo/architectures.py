"""Two networks that no package at hand offers: a U-Net, and a detector in the shape of YOLO's."""

from __future__ import annotations

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional


def _layer(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


def _two_layers(inputs: int, outputs: int) -> nn.Module:
    """Between them they have the norms that U-Nets use."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.GroupNorm(8, outputs),
        nn.SiLU(),
        nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


class UNet(nn.Module):
    """Classifies each pixel. It grows the image by interpolation and by transposed convolution."""

    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128), classes: int = 5) -> None:
        super().__init__()
        pairs = list(itertools.pairwise(widths))
        self.first = _two_layers(3, widths[0])
        self.down = nn.ModuleList(_two_layers(*pair) for pair in pairs)
        self.up = nn.ModuleList(_two_layers(wide + narrow, narrow) for narrow, wide in pairs[::-1])
        self.grow = nn.ModuleList(
            [
                nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
                nn.ConvTranspose2d(widths[2], widths[2], 2, stride=2),
                nn.Upsample(scale_factor=2, mode="bilinear"),
            ]
        )
        self.last = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        x, skips = self.first(x), []
        for down in self.down:
            skips.append(x)
            x = down(functional.max_pool2d(x, 2))
        for grow, up, skip in zip(self.grow, self.up, skips[::-1], strict=True):
            x = grow(x)
            rows, columns = skip.shape[2] - x.shape[2], skip.shape[3] - x.shape[3]
            pads = [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2]
            x = up(torch.cat([skip, functional.pad(x, pads)], 1))
        return self.last(x)


class _SplitBlock(nn.Module):
    """Passes half of the channels through a residual pair of layers."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.before, self.after = _layer(inputs, outputs), _layer(3 * half, outputs)
        self.branch = nn.Sequential(_layer(half, half, 3), _layer(half, half, 3))

    def forward(self, x: Tensor) -> Tensor:
        kept, passed = self.before(x).chunk(2, 1)
        return self.after(torch.cat([kept, passed, passed + self.branch(passed)], 1))


class Detector(nn.Module):
    """Gives a box and the chances of the classes for each cell of three grids."""

    STRIDES = (8, 16, 32)
    BINS = 16  # Of the distribution of each distance from a cell to a side of its box.

    def __init__(self, classes: int = 80) -> None:
        super().__init__()
        self.classes = classes
        self.stem = nn.Sequential(_layer(3, 16, 3, 2), _layer(16, 32, 3, 2))
        self.stages = nn.ModuleList(
            nn.Sequential(_layer(n, 2 * n, 3, 2), _SplitBlock(2 * n, 2 * n)) for n in (32, 64, 128)
        )
        self.pyramid = _layer(3 * 256, 256)
        self.merge = nn.ModuleList(_SplitBlock(3 * n, n) for n in (64, 128))
        self.heads = nn.ModuleList(
            nn.Sequential(_layer(n, 64, 3), nn.Conv2d(64, 4 * self.BINS + classes, 1))
            for n in (64, 128, 256)
        )

    def forward(self, x: Tensor) -> Tensor:
        fine = self.stages[0](self.stem(x))
        middle = self.stages[1](fine)
        pools = [self.stages[2](middle)]
        for _ in range(2):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        coarse = self.pyramid(torch.cat(pools, 1))
        middle = self.merge[1](torch.cat([functional.interpolate(coarse, None, 2.0), middle], 1))
        fine = self.merge[0](torch.cat([functional.interpolate(middle, None, 2.0), fine], 1))
        grids = zip(self.heads, (fine, middle, coarse), self.STRIDES, strict=True)
        return torch.cat([self._decode(head(grid), stride) for head, grid, stride in grids], 2)

    def _decode(self, grid: Tensor, stride: int) -> Tensor:
        batch, channels, height, width = grid.shape
        bins, scores = grid.view(batch, channels, -1).split((4 * self.BINS, self.classes), 1)
        chances = bins.view(batch, 4, self.BINS, -1).transpose(1, 2).softmax(1)
        before, after = (chances * torch.arange(self.BINS).view(-1, 1, 1)).sum(1).chunk(2, 1)
        axes = (torch.arange(n, dtype=grid.dtype) + 0.5 for n in (height, width))
        rows, columns = torch.meshgrid(*axes, indexing="ij")
        centres = torch.stack((columns, rows), -1).view(-1, 2).T
        boxes = torch.cat([centres + (after - before) / 2, before + after], 1) * stride
        return torch.cat([boxes, scores.sigmoid()], 1)

"""Tabulated densities: the one form that Gaussians, fitted mixtures and samples all take.

The cost of weighing an EoS then does not depend on how many samples or components lie behind the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from eosdask.accelerate import frozen
from eosdask.observations.quadrature import log_path_integrals

Bounds = Sequence[tuple[float, float]]
_REACH = 7.0  # of the table, in standard deviations
_CELLS = {1: (256,), 2: (128, 256), 3: (32, 16, 128)}
# Samples say nothing of regions where none fell. One sample's worth of probability is spread over a
# Gaussian this many times wider than they are, so that distant EoS are ranked and not all excluded.
_TAIL_WIDTH = 2.0
# Samples whose bounds are fewer standard deviations apart than this fill that axis, nearly flat. A wider
# kernel there costs no detail, and cuts noise.
_FILLED_WIDTH = 5.0


@dataclass(frozen=True, eq=False)
class Frame:
    """Standard coordinates: each axis centred and scaled, and the last freed of its trend with the others."""

    mean: np.ndarray
    scale: np.ndarray
    trend: np.ndarray
    box: np.ndarray  # (low or high, axis) of the table, in standard coordinates

    @classmethod
    def from_moments(cls, mean: np.ndarray, covariance: np.ndarray, bounds: Bounds = ()) -> Self:
        """`bounds` are hard limits of the leading axes. The last axis has none."""
        trend = np.linalg.solve(covariance[:-1, :-1], covariance[:-1, -1])
        variance = covariance.diagonal().copy()
        variance[-1] -= trend @ covariance[:-1, -1]
        scale = np.sqrt(variance)
        box = np.outer([-_REACH, _REACH], np.ones(len(mean)))
        for axis, limits in enumerate(bounds):
            box[:, axis] = np.clip((np.array(limits) - mean[axis]) / scale[axis], -_REACH, _REACH)
        return cls(mean, scale, trend, box)

    @property
    def cells(self) -> tuple[int, ...]:
        return _CELLS[len(self.mean)]

    def below_mean(self, deviations: float = _REACH) -> float:
        """Return the first coordinate so many standard deviations below its mean."""
        return float(self.mean[0] - deviations * self.scale[0])

    def standardise(self, coordinates: Sequence[np.ndarray]) -> list[np.ndarray]:
        offsets = [values - mean for values, mean in zip(coordinates, self.mean, strict=True)]
        for offset, slope in zip(offsets[:-1], self.trend, strict=True):
            offsets[-1] = offsets[-1] - slope * offset
        return [offset / scale for offset, scale in zip(offsets, self.scale, strict=True)]

    def centres(self) -> np.ndarray:
        """Return the centres (*cells, axis) of the table's cells, in the original coordinates."""
        offsets = np.stack(np.meshgrid(*self._axes(), indexing="ij"), axis=-1) * self.scale
        offsets[..., -1] += offsets[..., :-1] @ self.trend
        return offsets + self.mean

    def log_gaussian(self, width: float) -> np.ndarray:
        """Tabulate a Gaussian of this width in standard coordinates, normalised in the original ones."""
        normalisation = np.log(width * np.sqrt(2 * np.pi) * self.scale).sum()
        return -0.5 * sum((axis / width) ** 2 for axis in np.ix_(*self._axes())) - normalisation

    def _axes(self) -> list[np.ndarray]:
        extents = zip(*self.box, self.cells, strict=True)
        return [np.linspace(low, high, 2 * count + 1)[1::2] for low, high, count in extents]


@dataclass(frozen=True, eq=False)
class Density:
    """A probability density in one to three dimensions, log-linear between cells and Gaussian beyond."""

    frame: Frame
    log_table: np.ndarray
    tail_width: float

    @classmethod
    def gaussian(cls, mean: np.ndarray, covariance: np.ndarray) -> Self:
        """Tabulate a Gaussian in one or two dimensions."""
        frame = Frame.from_moments(mean, covariance)
        return cls(frame, frame.log_gaussian(1.0).astype(np.float32), 1.0)

    @classmethod
    def from_samples(cls, points: np.ndarray, weights: np.ndarray, bounds: Bounds = ()) -> Self:
        """Estimate the density of distinct points (axis, sample) by Gaussian kernels, reflected at bounds.

        The bandwidth is Scott's. Its broadening is removed as in Jones, Linton & Nielsen (1995).
        """
        from scipy.ndimage import gaussian_filter  # slow to import, and only users' samples need it

        frame = Frame.from_moments(*moments(points, weights), bounds)
        samples = effective_size(weights)
        steps = np.ptp(frame.box, axis=0) / frame.cells
        bandwidths = samples ** (-1 / (len(points) + 4)) / steps
        bandwidths[np.ptp(frame.box, axis=0) < _FILLED_WIDTH] *= 2
        extents = frame.box.T.tolist()
        counts, _ = np.histogramdd(frame.standardise(list(points)), frame.cells, extents, weights=weights)
        pilot = gaussian_filter(counts, bandwidths, mode="reflect")
        shortfall = np.divide(counts, pilot, out=np.zeros_like(counts), where=pilot > 0)
        estimate = pilot * gaussian_filter(shortfall, bandwidths, mode="reflect")
        return cls.with_tails(frame, estimate / (estimate.sum() * np.prod(steps * frame.scale)), samples)

    @classmethod
    def with_tails(cls, frame: Frame, table: np.ndarray, samples: float) -> Self:
        """Add tails to a density at `frame.centres()` that was estimated from so many samples."""
        tails = np.exp(frame.log_gaussian(_TAIL_WIDTH)) / samples
        return cls(frame, np.log(table + tails).astype(np.float32), _TAIL_WIDTH)

    def log_integrals(
        self, coordinates: Sequence[np.ndarray], measure: np.ndarray, factor: np.ndarray
    ) -> np.ndarray:
        """Return the log of the integral of density * factor * d(measure) along polylines (path, vertex)."""
        unused = 3 - len(coordinates)
        vertices = np.zeros((3, *measure.shape))
        for axis, values in enumerate(self.frame.standardise(coordinates), unused):
            vertices[axis] = values
        box = np.array([[-1.0] * 3, [1.0] * 3])
        box[:, unused:] = self.frame.box
        table = frozen(self.log_table[(np.newaxis,) * unused], np.float32)
        measure, factor = (frozen(np.broadcast_to(a, measure.shape), np.float64) for a in (measure, factor))
        out = np.empty(len(measure))
        log_path_integrals(vertices, measure, factor, table, box, self.tail_width, out)
        return out


def moments(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean and covariance of points (axis, sample)."""
    return np.average(points, axis=1, weights=weights), np.cov(points, aweights=weights, ddof=0)


def effective_size(weights: np.ndarray) -> float:
    """Return Kish's effective number of samples."""
    return float(weights.sum() ** 2 / (weights**2).sum())

"""Random numbers that depend on seed, stream and sample index alone, and so not on chunks or workers."""

import numpy as np
from scipy.special import ndtri

_WORDS_PER_COUNT = 4


def uniforms(seed: int, stream: int, start: int, stop: int, width: int) -> np.ndarray:
    """Return `width` numbers in the open interval (0, 1) for each sample in `range(start, stop)`."""
    counts = (width + _WORDS_PER_COUNT - 1) // _WORDS_PER_COUNT
    philox = np.random.Philox(key=np.array([seed, stream], np.uint64), counter=int(start) * counts)
    words = philox.random_raw((stop - start, counts * _WORDS_PER_COUNT))[:, :width]
    return ((words >> np.uint64(12)) + 0.5) / 2.0**52


def resample(weights: np.ndarray, draws: int, random: np.random.Generator) -> np.ndarray:
    """Return each row's count in systematic resampling: its expected count, rounded up or down."""
    total = np.cumsum(weights)
    points = (np.arange(draws) + random.random()) / draws
    return np.bincount(np.searchsorted(total / total[-1], points, side="right"), minlength=len(total))


def normals(seed: int, stream: int, start: int, stop: int, width: int) -> np.ndarray:
    """Return `width` standard normal numbers for each sample in `range(start, stop)`."""
    return ndtri(uniforms(seed, stream, start, stop, width))

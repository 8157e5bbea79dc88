"""Synthetic pairs of frames whose motion is known, for motion.py."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage


@dataclass(frozen=True)
class Pair:
    name: str
    first: np.ndarray
    second: np.ndarray
    truth: np.ndarray

    def cropped(self, rng: np.random.Generator, side: int) -> Pair:
        top, left = (rng.integers(max(own - side, 0) + 1) for own in self.first.shape[:2])
        box = np.s_[top : top + side, left : left + side]
        return Pair(self.name, self.first[box], self.second[box], self.truth[box])


def _texture(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Blotches of all sizes, which fade in places, as on a plain wall."""

    def noise(size: float, *channels: int) -> np.ndarray:
        field = ndimage.gaussian_filter(rng.normal(size=(*shape, *channels)), size, axes=(0, 1), mode="wrap")
        return field / field.std()

    grain = sum(size**0.3 * noise(size, 1) for size in (0.8, 2, 5)) + 0.5 * noise(2, 3) + 1.5 * np.sign(noise(6, 1))
    return rng.uniform(0.25, 0.75, 3) + rng.uniform(0.01, 0.05) * grain / (1 + np.exp(-2 * noise(15, 1) - 1))


def scene(seed: int, height: int = 240, width: int = 320, speed: float = 12, shapes: int = 6) -> Pair:
    """Textured boxes and ellipses before a background. Each slides by up to `speed` along each axis, and turns and
    stretches a little. The frames have noise, and differ a little in brightness."""
    rng, size = np.random.default_rng(seed), np.array([width, height])
    places = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).astype(float)
    frames, truth = np.zeros((2, height, width, 3)), np.zeros((height, width, 2))
    for k in range(1 + shapes):
        texture, centre, reach = _texture(rng, (height, width)), rng.random(2) * size, rng.uniform(0.04, 0.3, 2) * size
        shift, strain = rng.uniform(-speed, speed, 2) * (1 if k else 0.5), rng.normal(0, speed / 1000, (2, 2))
        angle, norm = rng.uniform(0, np.pi), rng.choice([2, np.inf])
        axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) / reach
        before = (places - centre - shift) @ np.linalg.inv(np.eye(2) + strain)
        for frame, own in ((1, before), (0, places - centre)):
            covered = (np.linalg.norm(own @ axes, norm, axis=-1) < 1) | (k == 0)
            where = (own + centre)[covered].T[::-1]
            colours = [ndimage.map_coordinates(texture[..., c], where, mode="grid-wrap") for c in range(3)]
            frames[frame, covered] = np.stack(colours, -1)
        truth[covered] = (shift + (places - centre) @ strain)[covered]
    frames[1] *= rng.uniform(0.97, 1.03)
    first, second = np.clip(frames + rng.normal(0, 0.005, frames.shape), 0, 1).astype(np.float32)
    return Pair(f"synthetic{seed}", first, second, truth.astype(np.float32))


def random_dots(rng: np.random.Generator, side: int, count: int, coherence: float, shift: np.ndarray) -> Pair:
    """The share `coherence` of the dots move by `shift`, wrapping round, and the rest jump to anywhere."""
    before, after = rng.integers(side, size=(2, count, 2))
    moving = round(coherence * count)
    after[:moving] = (before[:moving] + shift) % side
    frames = np.zeros((2, side, side, 3), np.float32)
    for frame, dots in zip(frames, (before, after), strict=True):
        frame[dots[:, 1], dots[:, 0]] = 1
    first, second = np.minimum(4 * ndimage.gaussian_filter(frames, 0.8, axes=(1, 2), mode="wrap"), 1)
    return Pair("dots", first, second, np.broadcast_to(np.float32(shift), (side, side, 2)))

"""Renders synthetic rooms for room_layout.py: a patterned box with furniture, seen by a noisy pinhole camera.

The world's axes are across, down and ahead, in metres from the camera.
"""

import colorsys
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

ASPECT = 0.75
NOISE = 0.02


@dataclass(frozen=True)
class Room:
    """`vanishing` has a row of homogeneous (x, y, 1) for each axis. `corners` has the front wall's upper left and lower
    right corner in the same form, and is the annotation. `faces` and `furniture` are for scoring alone."""

    colours: np.ndarray
    vanishing: np.ndarray
    corners: np.ndarray
    faces: np.ndarray  # Front, left, right, ceiling, floor: as if the room were empty.
    furniture: np.ndarray


def _colour(rng: np.random.Generator, saturation: tuple[float, float], value: tuple[float, float]) -> np.ndarray:
    return np.array(colorsys.hsv_to_rgb(rng.random(), rng.uniform(*saturation), rng.uniform(*value)))


def _pattern(rng: np.random.Generator, points: np.ndarray, normal: int, pitches: tuple[float, float]) -> np.ndarray:
    """The brightness of boards, tiles or panels on a plane: stripes along either of its axes, both or none."""
    shade = np.full(len(points), rng.uniform(0.8, 1))
    for axis in range(3):
        if axis != normal and rng.random() < 0.85:
            stripes = np.sin(np.pi * (points[:, axis] / rng.uniform(*pitches) + rng.random()))
            shade *= 1 - rng.uniform(0.08, 0.25) * (stripes > 0)
    return shade


def _furniture(rng: np.random.Generator, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two opposite corners of a cupboard or of something low, such as a bed. It stands by a wall, or anywhere."""
    is_tall = rng.random() < 0.45
    size = rng.uniform(*(([0.5, 1.3, 0.4], [1.2, 2.2, 1]) if is_tall else ([0.7, 0.4, 0.6], [1.7, 1, 1.5])))
    start = rng.uniform([low[0], 0, 0.45 * high[2]], [high[0] - size[0], 0, high[2] - size[2]])
    start[1] = high[1] - size[1]
    match rng.integers(3 if is_tall else 4):
        case 0:
            start[0] = low[0]
        case 1:
            start[0] = high[0] - size[0]
        case 2:
            start[2] = high[2] - size[2]
    return start, start + size


def render(seed: tuple[int, ...], width: int) -> Room:
    rng, height = np.random.default_rng(seed), round(ASPECT * width)
    span, eye = rng.uniform(3, 5), rng.uniform(1.1, 1.7)
    low = np.array([-span * rng.uniform(0.35, 0.65), eye - rng.uniform(2.4, 3.2), -1])
    high = np.array([low[0] + span, eye, rng.uniform(3.5, 6.5)])
    focal = width * rng.uniform(0.6, 0.8)
    turn = Rotation.from_euler("yxz", rng.uniform([-12, -4, -3], [12, 8, 3]), degrees=True).as_matrix()
    camera = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]) @ turn
    y, x = np.indices((height, width)).reshape(2, -1) + 0.5
    rays = np.linalg.inv(camera) @ np.stack([x, y, np.ones_like(x)])

    exits = np.where(rays > 0, high[:, None], low[:, None]) / rays
    depth, normals = exits.min(0), exits.argmin(0)
    faces = np.choose(normals, [1 + (rays[0] > 0), 3 + (rays[1] > 0), 0])
    paint = _colour(rng, (0, 0.35), (0.65, 1))
    paints = [paint, paint, paint, _colour(rng, (0, 0.15), (0.75, 1)), _colour(rng, (0.05, 0.45), (0.5, 0.9))]
    colours, furniture = np.empty((len(x), 3)), np.zeros(len(x), bool)
    for face, normal in enumerate([2, 0, 0, 1, 1]):
        on = faces == face
        colours[on] = paints[face] * _pattern(rng, (rays[:, on] * depth[on]).T, normal, (0.25, 0.7))[:, None]
    for _ in range(rng.integers(3, 7)):
        planes = np.array(_furniture(rng, low, high))[..., None] / rays
        entries, paint = planes.min(0), _colour(rng, (0.25, 0.9), (0.3, 0.85))
        entry = entries.max(0)
        hit = np.flatnonzero((entry < planes.max(0).min(0)) & (entry < depth) & (entry > 0))
        depth[hit], furniture[hit] = entry[hit], True
        for normal in range(3):
            on = hit[entries[:, hit].argmax(0) == normal]
            colours[on] = paint * _pattern(rng, (rays[:, on] * depth[on]).T, normal, (0.12, 0.4))[:, None]

    light = 1 + 0.08 * ndimage.zoom(rng.normal(size=(3, 4)), (height / 3, width / 4), order=2)
    colours = ndimage.gaussian_filter(colours.reshape(height, width, 3) * light[..., None], (0.6, 0.6, 0))
    colours = np.clip(colours + rng.normal(0, NOISE, colours.shape), 0, 1)
    corners = np.array([[low[0], low[1], high[2]], high]) @ camera.T
    return Room(colours, camera.T, corners, faces.reshape(height, width), furniture.reshape(height, width))

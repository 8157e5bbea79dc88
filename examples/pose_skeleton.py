"""From 14 marked joints to the anchors of the grammar `pose`, and to a whole derivation of it. Places are (y, x)."""

from typing import Any

import numpy as np

LIMBS = np.array([[8, 7, 6], [9, 10, 11], [2, 1, 0], [3, 4, 5]])  # The joints of each, from the trunk outwards.
NECK, CROWN = 12, 13
MIRRORED = [5, 4, 3, 2, 1, 0, 11, 10, 9, 8, 7, 6, 12, 13]
TURNS = np.radians(np.arange(0, 360, 30))  # From straight down, towards the right.
LEANS = np.radians([-55, -22, 0, 22, 55])
REACH = 2
SHORT, NARROW = 0.75, 0.65  # Of the median: below this a segment is foreshortened, and a girdle sideways.


def _unit(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], -1)


def _nearest(vectors: np.ndarray, angles: np.ndarray) -> np.ndarray:
    return np.argmax(vectors @ _unit(angles).T, -1)


def turned(vectors: np.ndarray, angles: np.ndarray | float) -> np.ndarray:
    y, x = np.moveaxis(vectors, -1, 0)
    return np.stack([y * np.cos(angles) - x * np.sin(angles), y * np.sin(angles) + x * np.cos(angles)], -1)


def _cell(place: np.ndarray, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(np.clip(np.floor(place), 0, np.subtract(shape, 1)).astype(int).tolist())


class Measures:
    """Of one pose, or of an array of them."""

    def __init__(self, pose: np.ndarray) -> None:
        self.neck, self.crown, self.limbs = pose[..., NECK, :], pose[..., CROWN, :], pose[..., LIMBS, :]
        self.pelvis = self.limbs[..., 2:, 0, :].mean(-2)
        self.head, self.trunk = self.neck - self.crown, self.pelvis - self.neck
        self.segments = np.diff(self.limbs, axis=-2)
        self.lengths = np.linalg.norm(self.segments, axis=-1)
        sockets = self.limbs[..., 0, :] - np.stack([self.neck, self.neck, self.pelvis, self.pelvis], -2)
        self.sockets = turned(sockets, -np.arctan2(self.trunk[..., 1:], self.trunk[..., :1]))  # As if upright.
        self.widths = self.sockets[..., 1::2, 1] - self.sockets[..., ::2, 1]


def _means(values: np.ndarray, is_second: np.ndarray) -> list[np.ndarray]:
    """For each form, the mean of the values that take it, or of all if none does."""
    return [values[own].mean(0) if own.any() else values.mean(0) for own in (~is_second, is_second)]


class Skeleton:
    """What is usual in the training poses, which are in cells. Without `choices`, every OR node takes its first."""

    def __init__(self, poses: np.ndarray, choices: bool = True) -> None:
        seen = Measures(poses)
        self._short = SHORT * np.median(seen.lengths, 0) if choices else -np.inf
        self._narrow = NARROW * np.median(seen.widths, 0) if choices else -np.inf
        is_short, is_narrow = seen.lengths < self._short, seen.widths < self._narrow
        head, trunk = (np.median(np.linalg.norm(own, axis=-1)) for own in (seen.head, seen.trunk))
        sockets = np.array([_means(seen.sockets[:, limb], is_narrow[:, limb // 2]) for limb in range(4)])
        flanks = sockets * [0, 1] + np.array([1, 1, -1, -1])[:, None, None] * [0.35 * trunk, 0]
        lengths = np.array([_means(seen.lengths[:, *own], is_short[:, *own]) for own in np.ndindex(4, 2)])
        steps = lengths.reshape(4, 2, 2) / [2, 1]  # An extended segment takes two.
        anchors = {
            "core_step": np.array([-head, -head, 0, trunk, trunk])[:, None, None] / 2 * _unit(LEANS),
            "socket_step": turned(sockets[:, :, None], LEANS),
            "flank_step": turned(flanks[:, :, None], LEANS),
            "limb_step": steps[..., None, None] * _unit(TURNS),
        }
        self.anchors = {name: np.rint(own).astype(int) for name, own in anchors.items()}
        forms = {"may_turn": np.full(2, choices), "may_shorten": np.full((4, 2), choices)}
        self.constants = self.anchors | forms | {"Reach": REACH, "Turns": len(TURNS), "Leans": len(LEANS)}

    def annotation(self, pose: np.ndarray, shape: tuple[int, ...]) -> dict[str, Any]:
        """Every choice of a derivation, so that training is convex. A part goes as near to its mark as it can reach."""
        own, steps = Measures(pose), self.anchors

        def reached(mark: np.ndarray, anchor: np.ndarray) -> tuple[int, ...]:
            return _cell(np.clip(np.floor(mark), anchor - REACH, anchor + REACH), shape)

        head, trunk = int(_nearest(own.head, LEANS)), int(_nearest(own.trunk, LEANS))
        neck = _cell(own.neck, shape)
        face = reached(own.neck - own.head / 2, neck + steps["core_step"][1, head])
        crown = reached(own.crown, face + steps["core_step"][0, head])
        waist = reached(own.neck + own.trunk / 2, neck + steps["core_step"][3, trunk])
        pelvis = reached(own.pelvis, waist + steps["core_step"][4, trunk])
        views, forms = (own.widths < self._narrow).astype(int), (own.lengths < self._short).astype(int)
        turns, parts = _nearest(own.segments, TURNS), {}
        for limb, marks in enumerate(own.limbs):
            socket = steps["socket_step"][limb, views[limb // 2], trunk]
            at = parts[limb, 0] = reached(marks[0], (neck, pelvis)[limb // 2] + socket)
            for k in range(2):
                step = steps["limb_step"][limb, k, forms[limb, k], turns[limb, k]]
                if not forms[limb, k]:
                    at = parts[limb, 2 * k + 1] = reached(marks[k : k + 2].mean(0), at + step)
                at = parts[limb, 2 * k + 2] = reached(marks[k + 1], at + step)
        return {
            "core": dict(enumerate([crown, face, neck, waist, pelvis])),
            "limb": parts,
            "lean": {0: head, 1: trunk},
            "turn": {key: int(turn) for key, turn in np.ndenumerate(turns)},
            "view": dict(enumerate(views.tolist())),
        }


def lone_annotation(pose: np.ndarray, shape: tuple[int, ...]) -> dict[str, Any]:
    """For pose_parts.andor: each joint, with the orientation that picks its filter in the whole graph."""
    own, turns = Measures(pose), np.zeros(14, int)
    turns[LIMBS], turns[[NECK, CROWN]] = _nearest(own.segments, TURNS)[:, [0, 0, 1]], _nearest(own.head, TURNS)
    return {"joint": {j: _cell(place, shape) for j, place in enumerate(pose)}, "turn": dict(enumerate(turns.tolist()))}


def by_joint(marginals: dict[str, np.ndarray]) -> np.ndarray:
    """The maps of the 14 joints, among the marginals of either grammar."""
    if "joint" in marginals:
        return marginals["joint"]
    maps = np.empty((14, *marginals["core"].shape[1:]))
    maps[LIMBS], maps[[CROWN, NECK]] = marginals["limb"][:, ::2], marginals["core"][[0, 2]]
    return maps


def joints(outputs: dict[str, Any]) -> np.ndarray:
    """The 14 joints of a derivation of either grammar, as the middles of their cells."""
    if "joint" in outputs:
        return np.array([outputs["joint"][j] for j in range(14)]) + 0.5
    pose = np.empty((14, 2))
    pose[LIMBS] = [[outputs["limb"][limb, k] for k in (0, 2, 4)] for limb in range(4)]
    pose[[CROWN, NECK]] = outputs["core"][0], outputs["core"][2]
    return pose + 0.5

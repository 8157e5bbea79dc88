"""Trains the grammar `detector`, and turns its max-marginals into boxes."""

import numpy as np
from detection_scenes import USUAL, Design, Scene, Search, background, crop, cut, middles, size_of

import andor
from andor import vision
from andor.vision import boxes

FAINT = 0.01
OVERLAP = 0.5  # Of the smaller box: above it, the weaker detection is dropped.
VOTING = 0.4  # The temperature at which the places near a detection vote on its box.
SOLVER = andor.Incremental(gap=0.1, planes=4)
ROOT_SOLVER = andor.Incremental(gap=0.005, start=1)  # Its passes are cheap, and few negatives may let a view die.


def two_views(design: Design, scenes: list[Scene]) -> np.ndarray:
    """Faint root filters: the mean object, plus and minus the chief way in which objects differ from their mirror
    images. From noise alone, one view would take all the objects."""

    def window(scene: Scene) -> np.ndarray:
        sides = np.multiply(design.shape, design.step(size_of(scene.objects[0])))
        image = cut(scene.image, *np.rint([middles(scene.objects[0]) - sides / 2, sides]).astype(int))
        return vision.hog(vision.resized(image, *np.multiply(design.shape, design.cell)), design.cell)

    own, mirrored = (np.array(list(map(window, each))) for each in (scenes, [scene.mirrored() for scene in scenes]))
    lean = np.linalg.svd((own - mirrored).reshape(len(own), -1), full_matrices=False)[2][0].reshape(own.shape[1:])
    mean = (own + mirrored).mean(0) / 2 - USUAL
    return FAINT * (mean + np.array([lean, -lean]))[: design.views]


class Detector:
    """`outlines` has each view's median box, in cells from the middle of the root filter, and `counts` its objects."""

    def __init__(self, design: Design, layers: int) -> None:
        (rows, columns), self.design = design.shape, design
        constants = {"Rows": rows, "Columns": columns, "Views": design.views, "Slack": design.slack, "Layers": layers}
        self.model = andor.compile("detector", **constants)
        self.outlines, self.counts = np.zeros((design.views, 4)), [0] * design.views

    def fit(self, positives: list[Scene], negatives: list[Scene], seed: int, root: Detector | None = None) -> None:
        """A hierarchy starts from a trained `root`, with blank parts that therefore rest at their anchors."""
        design, random = self.design, np.random.default_rng(seed)
        scenes = [own for scene in positives for own in (scene, scene.mirrored())] * design.copies
        crops = [crop(design, scene, random) for scene in scenes]
        levels = [own for scene in negatives for own in scene.by_size()]
        X = andor.Lazy(crops + levels, lambda it: (it if isinstance(it, Search) else background(design, it)).x, 2**31)
        Y = [{"present": True}] * len(crops) + [{"present": False}] * len(levels)
        weights = [1 / design.copies] * len(crops) + [1] * len(levels)
        self.model.weights = root.model.weights if root else {"root": two_views(design, positives)}
        solver, C = (SOLVER, design.C) if root else (ROOT_SOLVER, design.root_C)
        self.model.fit(X, Y, "hinge", solver, C, sample_weight=weights, warm_start=True, seed=seed)
        self._fit_outlines(crops, scenes)

    def _fit_outlines(self, crops: list[Search], scenes: list[Scene]) -> None:
        found = self.model.predict([own.x for own in crops], given=[{"present": True}] * len(crops))
        views, places = np.transpose([search.locate(own) for search, own in zip(crops, found, strict=True)])
        each = zip(crops, scenes, places, strict=True)
        outlines = np.array([(s.objects[0] - np.tile(c.middles[k], 2)) / np.tile(c.steps[k], 2) for c, s, k in each])
        self.counts = np.bincount(views, minlength=self.design.views).tolist()
        self.outlines = np.array([np.median(outlines[(views == v) | (not n)], 0) for v, n in enumerate(self.counts)])

    def detect(self, search: Search) -> tuple[np.ndarray, np.ndarray]:
        """Boxes and their scores, best first. A score above 0 says that an object is there."""
        scores = self.model.marginals([search.x], temperature=0)[0]["place"][:, *search.places.T]
        found = search.boxes(self.outlines[scores.argmax(0)])
        kept = boxes.suppress(found, scores.max(0), OVERLAP, of_smaller=True)
        return boxes.vote(found, scores.max(0), kept, VOTING), scores.max(0)[kept]

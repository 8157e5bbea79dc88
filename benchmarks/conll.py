"""CoNLL-2000 chunking, from feature strings, beside python-crfsuite."""

import tempfile
from pathlib import Path

from timing import Row, Until, apart, fastest, measuring, on_threads


def _f1(Y, predictions):
    from andor.metrics import chunks

    true, found = (
        {(i, *chunk) for i, tags in enumerate(side) for chunk in chunks(list(tags))} for side in (Y, predictions)
    )
    return 200 * len(true & found) / (len(true) + len(found))


def _peer(folder, algorithm, parameters):
    import chunking
    import pycrfsuite

    X, Y, X_test, Y_test = chunking.load(folder)
    with tempfile.TemporaryDirectory() as scratch:
        path = str(Path(scratch) / "model")
        with measuring() as training:
            trainer = pycrfsuite.Trainer(algorithm, {"feature.possible_transitions": True, **parameters}, verbose=False)
            for x, y in zip(X, Y, strict=True):
                trainer.append(x, y)
            trainer.train(path)
        tagger = pycrfsuite.Tagger()
        tagger.open(path)
        tagging = fastest(lambda: [tagger.tag(x) for x in X_test], 5)
    training.answer, tagging.answer = trainer.logparser.last_iteration["loss"], _f1(Y_test, tagging.answer)
    return training, tagging


def _ours(folder, options, threads=1):
    import chunking

    import andor

    X, Y, X_test, Y_test = chunking.load(folder)
    model = on_threads(andor.compile("chain"), threads)
    # Machine code is compiled, or read from the cache, before the clock starts.
    some = [*range(500), *{tag: i for i, tags in enumerate(Y) for tag in tags}.values()]
    model.fit([X[i] for i in some], [Y[i] for i in some], **options)
    with measuring() as training:
        model.fit(X, Y, **options)
    tagging = fastest(lambda: model.predict(X_test), 5)
    training.answer, tagging.answer = model.history[-1].objective, _f1(Y_test, tagging.answer)
    return training, tagging


def crf(data):
    import andor

    folder = data / "conll2000"
    theirs, their_tagging = apart(_peer, folder, "lbfgs", {"c2": 1})
    options = {"C": 0.5, "solver": Until(andor.LBFGS(tolerance=0), theirs.answer / 2)}
    ours, our_tagging = apart(_ours, folder, options)
    assert 2 * ours.answer <= theirs.answer
    yield Row(
        "CoNLL-2000 CRF, from feature strings",
        "python-crfsuite",
        theirs,
        ours,
        f"objective {theirs.answer:.2f}, {2 * ours.answer:.2f}",
        5,
    )
    scores = f"F1 {their_tagging.answer:.2f}, {our_tagging.answer:.2f}"
    yield Row("CoNLL-2000 tagging, 47,377 tokens", "python-crfsuite", their_tagging, our_tagging, scores, 2)
    assert abs(their_tagging.answer - our_tagging.answer) < 0.1
    two = apart(_ours, folder, options, 2)[0]
    assert two.answer == ours.answer
    yield Row("Two threads: CoNLL-2000 CRF", "andor on one", ours, two, "the same objective", 1.7)


def perceptron(data):
    folder = data / "conll2000"
    theirs, their_tagging = apart(_peer, folder, "ap", {"max_iterations": 10})
    ours, our_tagging = apart(_ours, folder, {"criterion": "perceptron"})
    scores = f"F1 {their_tagging.answer:.2f}, {our_tagging.answer:.2f}"
    yield Row("CoNLL-2000 averaged perceptron, 10 passes", "python-crfsuite", theirs, ours, scores, 3)

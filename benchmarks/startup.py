"""What a user waits for before a first prediction, and for each one after."""

import os
import subprocess
import sys
import tempfile
import time

from timing import Measured, Row, fastest

import andor

FIRST_PREDICTION = "import andor; andor.compile({!r}, Tag=range(22)).predict([{}])"


def _new_process(cache, grammar, example):
    began = time.perf_counter()
    script = FIRST_PREDICTION.format(grammar, example)
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"ANDOR_CACHE": cache}, check=True)
    return Measured(time.perf_counter() - began)


def waits(_):
    with tempfile.TemporaryDirectory() as cache:
        for job, grammar, example in [
            ("A new process to its first prediction: empty cache", "dense_chain", [[1.0]]),
            ("The same for a second chain grammar", "chain", [["a"]]),
            ("The same for a grammar in the cache", "chain", [["a"]]),
        ]:
            yield Row(job, "", None, _new_process(cache, grammar, example), "")
    model = andor.compile("dense_chain", Tag=range(22))
    yield Row("One example of 5 positions", "", None, fastest(lambda x=[[[1.0]] * 5]: model.predict(x), 2000), "")

"""The forms that examples, annotations and weights may take, and the errors for those that they may not."""

import numpy as np
import pytest
import scipy.sparse

import andor
from andor_runtime.data.vocabulary import Vocabulary, spell
from reference.cases import CASES, graph

TAGS = ["b", 1001, "名詞"]


@pytest.fixture
def dense():
    rng = np.random.default_rng(0)
    model = andor.compile("dense_chain", Tag=TAGS)
    model.weights.update(emit=rng.normal(size=(3, 2)), follow=rng.normal(size=(3, 3)))
    return model


@pytest.fixture
def sparse():
    model = andor.compile("chain", Tag=TAGS)
    model.weights["emit"] = {("b", "w:the"): 1.0, (1001, "w:the"): -2.0, ("名詞", "length"): 0.5, ("b", 2): 3.0}
    return model


def test_any_layout_and_type_of_array_gives_the_same_answer(dense):
    x = np.arange(24).reshape(2, 6, 2) % 5
    frozen = x.astype(float)
    frozen.flags.writeable = False
    strided = np.repeat(x.astype(float), 2, axis=2)[..., ::2]
    forms = [x.tolist(), x.astype(np.float32), np.asfortranarray(x), frozen, strided, list(x), ({"x": a} for a in x)]
    for form in forms:
        assert dense.log_partition(form).tolist() == dense.log_partition(x).tolist()


def test_short_sequences_and_empty_batches(dense):
    empty, single = dense.predict([[], [[1, 0]]])
    assert (empty.shape, single.shape) == ((0,), (1,))
    assert dense.log_partition([[]]).tolist() == [0]
    assert (dense.predict([]), dense.marginals([]), len(dense.log_partition([]))) == ([], [], 0)


def test_labels_come_back_unchanged_and_a_prediction_is_an_annotation(dense):
    x = [np.random.default_rng(1).normal(size=(30, 2)) * 9]
    (best,) = dense.best(x)[0]
    assert {(label, type(label)) for label in best.outputs} == {(label, type(label)) for label in TAGS}
    assert dense.log_partition(x, given=dense.predict(x))[0] == pytest.approx(best.score)


def test_an_answer_is_the_same_alone_in_a_batch_and_on_two_threads(dense):
    rng = np.random.default_rng(2)
    X = [rng.normal(size=(rng.integers(400), 2)) * rng.choice([1, 500]) for _ in range(300)]
    dense.inference = andor.Inference(threads=2)
    together = dense.marginals(X)
    assert all(np.array_equal(dense.marginals([x])[0], found) for x, found in zip(X, together, strict=True))


@pytest.mark.parametrize("size", [1e3, 1e6, 1e15])
def test_huge_scores_give_probabilities(dense, size):
    x = [np.random.default_rng(3).normal(size=(50, 2)) * size]
    (marginals,) = dense.marginals(x)
    assert [TAGS[k] for k in marginals.argmax(axis=1)] == dense.predict(x)[0].tolist()
    assert 0 <= marginals.min() <= marginals.max() <= 1
    np.testing.assert_allclose(marginals.sum(axis=1), 1, atol=1e-6)


def test_a_state_that_falls_far_behind_can_still_win():
    """Its share passes below the smallest double, a little at a time."""
    model = andor.compile("dense_chain", Tag=TAGS)
    model.weights.update(emit=np.eye(3, 2), follow=np.where(np.eye(3), 0, -np.inf))
    x = np.repeat([[1.0, 0], [0, 1.0]], [2000, 2001], axis=0)
    assert model.log_partition([x])[0] == pytest.approx(np.logaddexp(2000, 2001), rel=1e-12)


@pytest.mark.parametrize("labels", [1, 2, 5, 9, 22, 33, 70])
def test_any_number_of_labels_matches_the_forward_algorithm(labels):
    rng = np.random.default_rng(labels)
    model, x = andor.compile("dense_chain"), rng.normal(size=(7, 3))
    emit, follow = rng.normal(size=(labels, 3)), rng.normal(size=(labels, labels))
    model.weights.update(emit=emit, follow=follow)
    forward = np.exp(emit @ x[0])
    for row in x[1:]:
        forward = forward @ np.exp(follow) * np.exp(emit @ row)
    assert model.log_partition([x])[0] == pytest.approx(np.log(forward.sum()), rel=1e-12)


def test_feature_rows_in_every_form(sparse):
    def scores(row):
        return [sparse.log_partition([[row]], given=[[tag]])[0] for tag in TAGS]

    assert (
        scores(["w:the", "never seen"])
        == scores({"w": "the"})
        == scores({"w": {"the": True}})
        == pytest.approx([1, -2, 0])
    )
    assert scores({"length": -4.0, "w": ["the"]}) == pytest.approx([1, -2, -2])
    matrix = scipy.sparse.csr_matrix([[0, 7, 2.0]])
    assert scores(matrix[0]) == pytest.approx([6, 0, 0])
    assert sparse.log_partition([matrix]) == sparse.log_partition([[matrix[0]]])


def test_weights_are_views_and_mappings(dense, sparse):
    before = dense.log_partition([[[1, 1], [0, 0]]])
    dense.weights["follow"][:] += 2
    assert dense.log_partition([[[1, 1], [0, 0]]]) == pytest.approx(before + 2)
    sparse.weights["emit"]["b", "new"] = 4.0
    assert len(sparse.weights["emit"]) == 5
    assert sparse.weights["emit"]["名詞", "length"] == 0.5
    assert (1001, "length") not in sparse.weights["emit"]
    assert sparse.best([[["new"]]])[0][0].score == 4


def test_weights_follow_their_members_when_a_domain_is_reassigned(dense):
    before = dense.marginals([[[1, 2], [3, 4]]])[0]
    dense.domains["Tag"] = TAGS[::-1]
    assert dense.domains["tag"] == TAGS[::-1]
    np.testing.assert_allclose(dense.marginals([[[1, 2], [3, 4]]])[0], before[:, ::-1])


@pytest.mark.parametrize(
    ("X", "given", "message"),
    [
        ([[[1, 2]], [[1, np.nan]]], None, r"example 1, input `x`: the entry at position \[0, 1\] is nan"),
        (np.full((1, 1, 2), np.inf), None, "example 0, input `x`: .* is inf"),
        ([[[1, 2], [3]]], None, "example 0, input `x`: .* rows of one length"),
        (
            [[[1, 2]], [[1, 2, 3]]],
            None,
            r"example 1, input `x`: expected shape \(1, 2\) \(n = 1, D = 2\), not \(1, 3\)",
        ),
        ([[1, 2]], None, "example 0, input `x`: expected 2 axes"),
        ([np.ma.masked_equal([[1, 2]], 2)], None, "example 0, input `x`: .* masked"),
        (np.ma.masked_equal([[[1, 2]]], 2), None, "input `x`: .* masked"),
        ([[[1, 10**400]]], None, "example 0, input `x`: an integer is too large"),
        ([[[1, 2]]], [{"tags": ["b"]}], "example 0, the grammar has no output 'tags'; did you mean 'tag'"),
        ([[["a", "b"]]], None, "expected numbers, but found 'a'"),
        ([{"xs": [[1, 2]]}], None, "example 0: the grammar has no input 'xs'; did you mean 'x'"),
        ({"x": [[1, 2]]}, None, "put a single one in a list"),
        ([[[1, 2]]], [["b"], ["b"]], "1 examples in X, but 2 annotations"),
        ([[[1, 2]]], [["b", "b"]], "example 0, output `tag`: expected 1 values"),
        ([[[1, 2], [3, 4]]], [["b", "c"]], r"example 0, cell `tag\[1\]`: 'c' is not in `Tag`"),
    ],
)
def test_bad_data_is_named(dense, X, given, message):
    with pytest.raises(andor.DataError, match=message):
        dense.predict(X, given)


@pytest.mark.parametrize("node", [3, -1, 2**32, 2**53])
def test_an_edge_to_no_node_is_named(node):
    model, x = andor.compile_text(CASES["field"].source, **CASES["field"].given), graph(np.random.default_rng(0), 3, 2)
    with pytest.raises(
        andor.DataError, match=r"example 1: .* from the input `edge`, and must lie in `0..n`.* \(n = 3\)"
    ):
        model.predict([x, x | {"edge": [[0, 1], [2, node]]}])


def test_bad_sparse_matrices_sizes_and_temperatures_are_refused(sparse):
    matrix = scipy.sparse.csr_matrix(np.eye(2))
    with pytest.raises(andor.DataError, match="example 0, input `words`: expected numbers"):
        sparse.predict([1j * matrix])
    matrix.indices[0] = -1
    with pytest.raises(andor.DataError, match="outside its 2 columns"):
        andor.compile("chain").fit([matrix], [TAGS[:2]])
    with pytest.raises(ValueError, match="too small"):
        sparse.marginals([[[]]], temperature=1e-320)
    with pytest.raises(andor.TooLarge, match="weight `emit`"):
        andor.compile("dense_chain", Tag=TAGS, D=10**12).predict([[]])
    with pytest.raises(andor.DataError, match="each example has its own"):
        andor.compile("dense_chain", n=3)
    with pytest.raises(andor.DataError, match="scale the inputs down"):
        andor.compile("dense_chain").fit([np.eye(3) * 1e200], [TAGS])


@pytest.mark.parametrize("criterion", ["likelihood", "hinge", "perceptron"])
def test_training_takes_short_sequences_odd_labels_and_one_that_it_never_sees(criterion):
    labels = [1001, -100, ":", "名詞"]
    X, Y = [[], np.eye(3)[:1], [*np.eye(3), [-1, -1, -1]]], [[], labels[:1], np.array(labels, object)]
    model = andor.compile("dense_chain", Tag=["never", *labels]).fit(X, Y, criterion, C=100)
    assert [y.tolist() for y in model.predict(X)] == list(map(list, Y))


def test_a_feature_whose_values_are_negative_or_cancel_is_learned():
    X, Y = [[{"p": 1.0}, {"p": -1.0}, {"q": -2.0}], [{"p": 3.0}, {"q": 2.0}]], [["a", "a", "b"], ["c", "b"]]
    assert {*andor.compile("chain").fit(X, Y).weights["emit"]} == {("a", "p"), ("b", "q"), ("c", "p")}


def test_a_bad_row_is_named_where_each_example_is_one():
    model = andor.compile_text("input x: features\nweight w[x]\nand R { score w @ x }")
    with pytest.raises(andor.DataError, match=r"example 2, input `x`: .* nan"):
        model.predict([["a"], {"b": 1}, {"b": np.nan}, ["c"]])


def test_an_unfitted_open_domain_is_named():
    with pytest.raises(andor.DataError, match="`Tag` has no members"):
        andor.compile("chain").predict([[["a"]]])


def test_impossible_evidence_names_the_cell(dense):
    dense.weights["follow"][0, 1] = -np.inf
    X, given = [np.zeros((4, 2))], [[None, "b", 1001, "b"]]
    assert dense.log_partition(X, given).tolist() == [-np.inf]
    assert dense.best(X, given=given) == [[]]
    with pytest.raises(andor.NoDerivation, match=r"example 0.*`tag\[2\]`"):
        dense.marginals(X, given)


FAULTY = """input at: int[m]
input x: real[n]
input count: int
and Pick {
  var e: 0..m
  require e < count
  score log(x[at[e]])
}"""


def test_a_fault_is_an_error_only_where_a_derivation_reaches_it():
    model = andor.compile_text(FAULTY)
    example = {"at": [0, 1, 7, 2], "x": [2.0, 0.0, -1.0], "count": 2}
    assert model.log_partition([example])[0] == pytest.approx(np.log(2))
    with pytest.raises(andor.DataError, match=r"example 1: .*`x` is out of range, at <text>:7"):
        model.log_partition([example, example | {"count": 3}])
    with pytest.raises(andor.DataError, match=r"example 0: the score is NaN or \+inf, at <text>:7"):
        model.predict([example | {"at": [2, 0, 0, 0]}])


def test_setting_a_cell_twice_is_an_error_in_the_grammar():
    model = andor.compile_text(
        "output y[2]: bool\nand R { var a, b: 0..2; score a + b; set y[a] = true; set y[b] = true }"
    )
    for query in (model.predict, model.marginals):
        with pytest.raises(andor.GrammarError, match="twice"):
            query([{}])


def test_cells_that_a_dict_leaves_out_are_unset_unless_it_is_partial():
    case = CASES["parser"]
    model, x = andor.compile_text(case.source, Label=["A", "B"]), [[[]] * 3]
    counts = [
        np.exp(model.log_partition(x, [given])[0]) for given in (None, andor.Partial({(0, 2): "A"}), {(0, 2): "A"})
    ]
    assert counts == pytest.approx([2 * 2**5, 2**4, 0])


def test_every_name_has_an_id_of_its_own_however_the_vocabulary_grows():
    awkward = ["", "\0", "a\0b", "a", "b", "\1", "\0015", 5, "5", -1, -2, 2**70, "\ud800", "名"]
    names = awkward + [f"name {k}" for k in range(40_000)]
    rows = [names[start : start + 7] for start in range(0, len(names), 7)]
    model = andor.compile("chain").fit([rows[:1], rows, rows[::-1]], [["x"], ["x"] * len(rows), ["y"] * len(rows)])
    assert model.domains["words"] == names
    model.weights.update(emit={("x", name): k + 1 for k, name in enumerate(names)}, follow=0)
    asked = [*awkward, "name 39999", "name 40000"]
    assert model.log_partition([[[name]] for name in asked], temperature=0).tolist() == [*range(1, 15), len(names), 0]


def test_names_of_every_length_are_told_apart_where_their_hashes_agree():
    """Among so many, dozens of pairs share a hash."""
    names = ["x" * (k % 23) + str(k) for k in range(500_000)] + ["x" * k for k in range(40)]
    known, unknown = names[::2], names[1::2]
    vocabulary = Vocabulary(known)
    assert vocabulary.find(spell(known), len(known)).tolist() == list(range(len(known)))
    assert (vocabulary.find(spell(unknown), len(unknown)) == -1).all()

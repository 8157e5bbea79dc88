"""Data files: JSON Lines, CoNLL columns with feature templates, and treebanks."""

from andor.formats.conll import Columns, read_columns
from andor.formats.dataset import Dataset
from andor.formats.jsonl import JsonLines, read_jsonl
from andor.formats.ranked import RankKeys
from andor.formats.spans import spans_to_tree, tree_to_spans
from andor.formats.template import Template
from andor.formats.treebank import format_tree, read_trees, strip_tree, tagged_words, write_trees

__all__ = [
    "Columns",
    "Dataset",
    "JsonLines",
    "RankKeys",
    "Template",
    "format_tree",
    "read_columns",
    "read_jsonl",
    "read_trees",
    "spans_to_tree",
    "strip_tree",
    "tagged_words",
    "tree_to_spans",
    "write_trees",
]

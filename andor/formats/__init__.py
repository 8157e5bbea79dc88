"""Data files: JSON Lines, and CoNLL columns with feature templates."""

from andor.formats.conll import Columns, read_columns
from andor.formats.dataset import Dataset
from andor.formats.jsonl import JsonLines, read_jsonl
from andor.formats.ranked import RankKeys
from andor.formats.template import Template

__all__ = ["Columns", "Dataset", "JsonLines", "RankKeys", "Template", "read_columns", "read_jsonl"]

"""Labels tables and case files. Importing this is light: polars is loaded with the first table."""

from ccrwatch.ingest.labels.labels import Label, LabelColumns, Labels, parse_case_type
from ccrwatch.ingest.labels.reading import case_file_type, read_labels
from ccrwatch.ingest.labels.writing import write_labels

__all__ = [
    "Label",
    "LabelColumns",
    "Labels",
    "case_file_type",
    "parse_case_type",
    "read_labels",
    "write_labels",
]

"""Files in and out: delimited text, Parquet and spreadsheets as tables, and predictions as CSV."""

from jaxreg.data.tables.files import read_table
from jaxreg.data.tables.writing import write_csv

__all__ = ["read_table", "write_csv"]

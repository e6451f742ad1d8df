"""What the columns of a table mean: named columns in, batches of finite numbers out."""

from jaxreg.data.columns.dataset import Dataset, prepare
from jaxreg.data.columns.encoding import Encoding
from jaxreg.data.columns.frames import Column, Data, as_table
from jaxreg.data.columns.table import Table
from jaxreg.design.batch import Batch

__all__ = ["Batch", "Column", "Data", "Dataset", "Encoding", "Table", "as_table", "prepare"]

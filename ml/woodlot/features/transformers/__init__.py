"""One transformer for each kind of column. A new kind is a new class here."""

from woodlot.features.transformers.base import Transformer
from woodlot.features.transformers.category import BooleanTransformer, CategoryTransformer
from woodlot.features.transformers.date import DateTransformer
from woodlot.features.transformers.number import NumberTransformer
from woodlot.io.cells import ColumnType

TRANSFORMERS: dict[ColumnType, type[Transformer]] = {
    "numeric": NumberTransformer,
    "boolean": BooleanTransformer,
    "categorical": CategoryTransformer,
    "datetime": DateTransformer,
}

"""Reads a file for a trained model exactly as training read its own."""

from collections.abc import Iterator
from pathlib import Path

from p2pdml.data.columns import ColumnReader
from p2pdml.data.encoding import Encoder
from p2pdml.data.formats import open_table
from p2pdml.data.reading import RowReader, locate
from p2pdml.data.schema import Features, Schema


def read_features(path: str | Path, schema: Schema) -> Iterator[Features]:
    """Blocks with one row for each of the file's. Its target and other extra columns are unread."""
    inputs = () if schema.sparse else schema.inputs
    readers = [ColumnReader(schema.target, "unused")]
    for each in inputs:
        readers.append(ColumnReader(each.name, "text" if each.categories else "number"))
        readers[-1].codes = {text: code for code, text in enumerate(each.categories)}
    encoder = Encoder(schema, {each.name: each.categories for each in inputs})
    with open_table(Path(path), schema.header, schema.named) as table:
        positions = locate(
            table,
            [each.name for each in inputs],
            header=schema.header,
            target=schema.target,
            named=schema.named,
            sparse=schema.sparse,
        )
        for block in RowReader(table, readers, [None, *positions], usual_decimal=schema.decimal):
            for rows in encoder.pieces(block):
                yield encoder.features(rows)

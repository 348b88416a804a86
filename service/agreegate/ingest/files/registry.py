"""The registry of file formats. Readers are imported on first use, so that ``--help`` does not load NumPy."""

from enum import Flag, auto
from typing import NamedTuple


class Syntax(Flag):
    """The parser that a file needs. A workbook with one visible, non-empty worksheet is also a ``TABLE``."""

    XML = auto()
    JSON = auto()
    TABLE = auto()
    WORKBOOK = auto()
    PARQUET = auto()
    PROJECT_ARCHIVE = auto()  # a zip file with a manifest, whose members are not read one by one


class FileFormat(NamedTuple):
    reader_path: str  # of a FileReader subclass, relative to agreegate.ingest
    syntaxes: Syntax  # the reader is offered only these files
    forces_syntax: bool = True  # requesting this format turns off syntax detection for text files
    is_streamed: bool = False  # its reader implements ``read_stream``


# In detection order: each generic format accepts any file of its syntax, so it follows the tools.
FILE_FORMATS = {
    "conll": FileFormat("connectors.conll:ConllReader", Syntax.TABLE),
    "label-studio": FileFormat(
        "connectors.label_studio.reader:LabelStudioReader", Syntax.JSON | Syntax.TABLE, False, is_streamed=True
    ),
    "prodigy": FileFormat("connectors.prodigy:ProdigyReader", Syntax.JSON),
    "argilla": FileFormat("connectors.argilla.export:ArgillaReader", Syntax.JSON),
    "mturk": FileFormat("connectors.mturk:MturkReader", Syntax.TABLE, False),
    "potato": FileFormat("connectors.potato:PotatoReader", Syntax.JSON | Syntax.TABLE, False),
    "doccano": FileFormat("connectors.doccano:DoccanoReader", Syntax.JSON),
    "cvat": FileFormat("connectors.cvat:CvatReader", Syntax.XML),
    "coco": FileFormat("connectors.coco:CocoReader", Syntax.JSON),
    "inception": FileFormat("connectors.inception:InceptionReader", Syntax.PROJECT_ARCHIVE),
    "parquet": FileFormat("files.generic_readers:ParquetReader", Syntax.PARQUET),
    "jsonl": FileFormat("files.generic_readers:JsonReader", Syntax.JSON),
    "xlsx": FileFormat("files.generic_readers:WorkbookReader", Syntax.WORKBOOK),
    "csv": FileFormat("files.generic_readers:DelimitedReader", Syntax.TABLE),
}

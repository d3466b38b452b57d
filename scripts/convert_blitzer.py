"""Turn the pseudo-XML reviews of Blitzer, Dredze and Pereira (2007) into a table that cfinv reads.

    python scripts/convert_blitzer.py blitzer.jsonl sorted_data/*/*.review

The category is the file's name (``books.review.gz``), or its folder's in the original layout
(``books/positive.review``): the ``product_type`` tag is not constant within a file.
"""

import argparse
import gzip
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from cfinv.io.export import write_table

# Not XML: "&" is often unescaped, and a tag counts only when it is alone on its line.
_REVIEW = re.compile(r"^<review>$(.*?)^</review>$", re.MULTILINE | re.DOTALL)
_FIELD = re.compile(r"^<(helpful|rating|review_text)>$(.*?)^</\1>$", re.MULTILINE | re.DOTALL)
_PARTS_OF_A_CATEGORY = {"positive", "negative", "unlabeled", "all"}


def reviews(path: Path) -> Iterator[dict[str, object]]:
    """The reviews of one file. Some files mix encodings, so a byte that is not UTF-8 is replaced."""
    name = path.name.split(".")[0]
    category = path.resolve().parent.name if name in _PARTS_OF_A_CATEGORY else name
    with (gzip.open if path.suffix == ".gz" else open)(
        path, "rt", encoding="utf-8", errors="replace"
    ) as file:
        content = file.read()
    for review in _REVIEW.findall(content):
        fields = {tag: value.strip() for tag, value in _FIELD.findall(review)}
        helpful = fields["helpful"].partition(" of ")[0]  # "3 of 5", or empty
        yield {
            "text": fields["review_text"],
            "rating": float(fields["rating"]),
            "votes": int(helpful.replace(",", "") or 0),
            "category": category,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path, help="the file to write: .jsonl, .csv or .parquet")
    parser.add_argument("files", type=Path, nargs="+", help="the .review files, gzipped or not")
    arguments = parser.parse_args()
    if arguments.table.exists():
        parser.error(f"{arguments.table} exists already")
    rows = [review for path in arguments.files for review in reviews(path)]
    if not rows:
        parser.error("the files hold no <review>")
    write_table(pd.DataFrame(rows), arguments.table)
    print(f"wrote {len(rows):,} reviews to {arguments.table}")


if __name__ == "__main__":
    main()

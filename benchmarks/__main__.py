"""python -m benchmarks [PART ...] [--tables FOLDER] prints Markdown tables."""

from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

PARTS = ("speed",)

parser = ArgumentParser(prog="python -m benchmarks")
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} and quality; by default all")
parser.add_argument("--tables", type=Path, help="a folder of tables with a manifest.json, for quality")
arguments = parser.parse_args()
parts = arguments.parts or [*PARTS, *(["quality"] if arguments.tables else [])]
if set(parts) - {*PARTS, "quality"} or ("quality" in parts and not arguments.tables):
    parser.error(f"the parts are {', '.join(PARTS)} and, with --tables, quality")

for part in parts:
    print(f"\n## {part}\n", flush=True)
    import_module(f"benchmarks.{part}").main(*[arguments.tables] if part == "quality" else [])

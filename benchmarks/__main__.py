"""python -m benchmarks [PART ...] [--tables FOLDER] prints Markdown tables.

A part is a module here with a function `main`. Some use a folder of tables, and some need one.
"""

from argparse import ArgumentParser
from importlib import import_module
from inspect import signature
from pathlib import Path

PARTS = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "\ndef main(" in path.read_text()
)

parser = ArgumentParser(prog="python -m benchmarks")
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
parser.add_argument("--tables", type=Path, help="a folder of tables with a manifest.json")
arguments = parser.parse_args()
if set(arguments.parts) - set(PARTS):
    parser.error(f"the parts are {', '.join(PARTS)}")

for part in arguments.parts or PARTS:
    print(f"\n## {part}\n", flush=True)
    main = import_module(f"benchmarks.{part}").main
    folder = signature(main).parameters.get("folder")
    if folder and arguments.tables:
        main(arguments.tables)
    elif not folder or folder.default is None:
        main()
    else:
        print("Skipped: it needs --tables.")

"""Build the reference of every public call from the docstrings: `python scripts/reference.py FOLDER`."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pdoc

MODULES = ["fairloop", "fairloop.batch", "fairloop.vendors.files.batches", "fairloop.methods.federated"]
if find_spec("torch"):
    MODULES += ["fairloop.methods.cfa", "fairloop.methods.clover"]

for module in map(import_module, MODULES):  # pdoc sees only the names that are loaded, and ours load on first use
    vars(module).update({name: getattr(module, name) for name in getattr(module, "__all__", ())})
pdoc.render.configure(docformat="google", show_source=False)
pdoc.pdoc(*MODULES, output_directory=Path(sys.argv[1]))
print(f"Open {sys.argv[1]}/index.html")

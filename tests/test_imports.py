import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

RUNTIME = Path(__file__).resolve().parents[1] / "runtime" / "masktrail"
# From the bottom up. A module imports from its own layer and from those before it.
LAYERS = {
    "basics": "arrays atomic boxes checks class_names cores detections errors frame given glance "
    "crops limits lookahead outlines patch record result rle section stream_clock telemetry",
    "sources": "sources",
    "models and back ends": "backends models",
    "detectors": "detectors",
    "tracking": "tracking regions region_settings",
    "state": "state",
    "masks": "masks",
    "settings": "config schema yaml_text live.settings outputs.settings",
    "tracker": "parts tracker following",
    "outputs": "outputs",
    "runs": "jobs live stream",
    "serving and measuring": "serving evaluation bench",
    "commands": "commands __init__ __main__",
}

IMPORT_THE_RUNTIME = """
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys(["torch", "masktrail_export"]))  # importing these now fails
import masktrail
for module in pkgutil.walk_packages(masktrail.__path__, "masktrail."):
    if module.name != "masktrail.__main__":
        importlib.import_module(module.name)
assert all(getattr(masktrail, name) for name in masktrail.__all__)
"""


def imports_by_module():
    """Those within functions count too."""
    files = {
        ".".join(p.relative_to(RUNTIME).with_suffix("").parts): p for p in RUNTIME.rglob("*.py")
    }
    found = {}
    for module, path in files.items():
        names = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        own = {name.removeprefix("masktrail.") for name in names if name.startswith("masktrail.")}
        found[module] = own & files.keys()
    return found


def layer_of(module):
    heights = {name: n for n, names in enumerate(LAYERS.values()) for name in names.split()}
    return heights.get(module, heights[module.partition(".")[0]])


def test_imports_run_one_way():
    imports = imports_by_module()
    assert "tracking.tracks" in imports["tracker"]
    upward = [(a, b) for a in imports for b in imports[a] if layer_of(b) > layer_of(a)]
    assert upward == []
    TopologicalSorter(imports).prepare()  # it raises at a cycle within a layer


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_runtime_needs_neither_torch_nor_the_export_package():
    assert python(IMPORT_THE_RUNTIME) == ""


def test_importing_the_package_loads_no_heavy_library():
    loaded = python("import masktrail, sys; print(*sys.modules)").split()
    assert not {"av", "cv2", "onnxruntime"} & set(loaded)

import subprocess
import sys

IMPORT_THE_RUNTIME = """
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys(["torch", "masktrail_export"]))  # importing these now fails
import masktrail
for module in pkgutil.walk_packages(masktrail.__path__, "masktrail."):
    if module.name != "masktrail.__main__":
        importlib.import_module(module.name)
assert all(getattr(masktrail, name) for name in masktrail.__all__)
"""


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_runtime_needs_neither_torch_nor_the_export_package():
    assert python(IMPORT_THE_RUNTIME) == ""


def test_importing_the_package_loads_no_heavy_library():
    loaded = python("import masktrail, sys; print(*sys.modules)").split()
    assert not {"av", "cv2", "onnxruntime"} & set(loaded)

#!/usr/bin/env bash
# Install masktrail in a new environment that uses JetPack's own libraries and changes none of them.
set -euo pipefail
venv=${1:?usage: install.sh FOLDER [MORE PACKAGES, such as pycuda]}
shift
checkout=$(cd "$(dirname "$0")/../.." && pwd)
export PATH=$PATH:/usr/local/cuda/bin # PyCUDA finds the toolkit by its nvcc

python3 -m venv --system-site-packages "$venv"
python=$venv/bin/python
# Ubuntu 22.04's pip lets the system's old packages into its builds.
"$python" -m pip install -q --upgrade pip
"$python" -m pip install -q --no-deps "$checkout"

# pip does not know JetPack's OpenCV and ONNX Runtime for what they are, and would hide them.
"$python" - >"$venv/requirements.txt" <<'END'
from importlib.metadata import requires
from importlib.util import find_spec

present = ["onnxruntime"] if find_spec("onnxruntime") else []
if find_spec("cv2"):
    import cv2

    if tuple(map(int, cv2.__version__.split(".")[:2])) >= (4, 8):
        present.append("opencv")
for requirement in requires("masktrail"):
    if "extra ==" not in requirement and not requirement.startswith(tuple(present)):
        print(requirement)
END
# JetPack's libraries are built for NumPy 1.
"$python" -m pip install -q --no-warn-conflicts -r "$venv/requirements.txt" "numpy<2" "$@"
if [[ -e /etc/nv_tegra_release ]] && grep -q '[0-9]' /sys/devices/system/cpu/offline; then
  echo "warning: this power mode turns CPU cores off, which can crash ONNX Runtime." \
    "Choose one with all cores on, with nvpmodel; see docs/jetson.md" >&2
fi
echo "Installed. Now run: $venv/bin/masktrail doctor"

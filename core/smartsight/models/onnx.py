"""ONNX Runtime, which runs the voice detector and the text reader."""

import os
from types import ModuleType


def onnx_runtime() -> ModuleType:
    """Import it with its telemetry off. By default it reports its use to its maker's servers."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    module: ModuleType = onnxruntime
    return module

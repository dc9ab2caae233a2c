"""The runtime that needs no torch. This is the only module that imports ONNX Runtime."""

import ctypes
import os
import weakref
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.errors import ModelError
from visionkit.runtime.onnx_model import OnnxModel

_TELEMETRY_SWITCH = "ORT_DISABLE_TELEMETRY"
_live: "weakref.WeakSet[OnnxRuntime]" = weakref.WeakSet()


class OnnxRuntime:
    """Runs a network on the CPU. It survives pickling and forking, by loading the network again."""

    def __init__(self, model: OnnxModel, threads: int = 1) -> None:
        self._model, self._threads = model, threads
        self._session = _load(model, threads)
        self._input = self._session.get_inputs()[0].name
        self._outputs = [output.name for output in self._session.get_outputs()]
        _live.add(self)

    def __call__(self, batch: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
        self._session = self._session or _load(self._model, self._threads)
        try:
            return dict(zip(self._outputs, self._session.run(None, {self._input: batch}), strict=True))
        except Exception as error:
            raise ModelError(f"The network can't run on an input of shape {batch.shape}: {error}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxRuntime, (self._model, self._threads)


@cache
def _library() -> Any:
    """ONNX Runtime reports to Microsoft unless it is told not to: by a variable, and on Windows by a call."""
    unwanted = os.environ.setdefault(_TELEMETRY_SWITCH, "1") == "1"
    import onnxruntime

    if unwanted:
        onnxruntime.disable_telemetry_events()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_abandon_sessions)
    return onnxruntime


def _load(model: OnnxModel, threads: int) -> Any:
    onnxruntime = _library()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # A graph may name files to read. With a file given as their folder, a stranger's graph finds none.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", __file__)
    try:
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in model.weights.values()]
        options.add_external_initializers(list(model.weights), values)
        return onnxruntime.InferenceSession(model.graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base of their own.
        raise ModelError(f"ONNX Runtime can't load this network: {error}") from error


def _abandon_sessions() -> None:
    """A forked child lacks a session's threads, and freeing the session would wait for them for ever."""
    for runtime in _live:
        if runtime._threads > 1:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(runtime._session))
            runtime._session = None

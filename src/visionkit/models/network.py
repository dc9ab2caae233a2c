"""A network as data, and running it with ONNX Runtime. Nothing here imports torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from visionkit.errors import ModelError

Weights = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Network:
    """An ONNX graph whose weights are kept beside it, by name, so that they are stored only once."""

    graph: bytes
    weights: Weights
    """Exactly the weights that the graph names."""


class Runner:
    """Runs a network on the CPU. Several threads may call it at once."""

    def __init__(self, network: Network, *, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        # A graph may name files to read. With a file given as their folder, a stranger's graph finds none.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", __file__)
        try:
            values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in network.weights.values()]
            options.add_external_initializers(list(network.weights), values)
            self._session = onnxruntime.InferenceSession(network.graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base of their own.
            raise ModelError(f"ONNX Runtime can't load this network: {error}") from error
        self._input = self._session.get_inputs()[0].name
        self._outputs = [output.name for output in self._session.get_outputs()]

    def __call__(self, batch: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
        try:
            return dict(zip(self._outputs, self._session.run(None, {self._input: batch}), strict=True))
        except Exception as error:
            raise ModelError(f"The network can't run on an input of shape {batch.shape}: {error}") from error

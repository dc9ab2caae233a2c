"""Networks: the catalogue, their weights, and their ONNX graphs."""

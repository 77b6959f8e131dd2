"""Writing a model as ONNX graphs."""

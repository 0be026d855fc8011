"""A model as one ONNX file: its column encoders, its scorer and its decision rule. It needs the `onnx` extra."""

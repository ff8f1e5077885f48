"""Support for ONNX Runtime."""

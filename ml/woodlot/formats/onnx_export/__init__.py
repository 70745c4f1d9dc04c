"""Writes a model as ONNX. Importing this is slow, so do it only where it is used."""

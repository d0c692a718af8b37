"""PyTorch models, their training, and their export to ONNX."""

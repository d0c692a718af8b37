"""The back ends for NVIDIA GPUs. They share all but the library that executes a graph."""

"""Checks of the CUDA, the cuDNN and the Visual C++ runtime that a Windows machine provides."""

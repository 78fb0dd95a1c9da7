"""Inference and learning. Nothing here knows a model class."""

from pgmzoo.inference.tempering import ParallelTempering

__all__ = ["ParallelTempering"]

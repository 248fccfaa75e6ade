"""Lacuna: recommendations, rating imputation and title generation."""

import os

# ONNX Runtime and the hub's client report their use to their makers, unless told not to before they load.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

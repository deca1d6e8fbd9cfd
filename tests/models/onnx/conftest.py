"""The environment in which onnxruntime is imported."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # these tests import onnxruntime before xplain does

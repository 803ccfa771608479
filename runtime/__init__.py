"""From image bytes and a bundle to a prediction and its explanation, without torch."""

import os

# Each library reads its switch at import, and every part of Protolens imports this package first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["BENTOML_DO_NOT_TRACK"] = "true"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

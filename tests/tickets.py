"""Made-up support tickets, for tests of text."""

import numpy as np
import pytest

SETTINGS = {
    "label": "urgent",
    "classes": ["no", "yes"],
    "positive": "yes",
    "sensitive": ["region"],
    "budget": 80,
    "batch_size": 20,
}
_OPENINGS = {"north": ["Howdy team,", "Howdy folks,", "Hello,"], "south": ["Dear team,", "Dear all,", "Hello,"]}
_THINGS = ["printer", "invoice", "parcel", "laptop", "account", "heater", "website", "scanner", "router", "badge"]
_TROUBLE = {
    "yes": ["is broken and nobody can work", "caught fire this morning", "has failed again", "keeps crashing"],
    "no": ["works well, thank you", "arrived on time", "could use a new colour", "looks lovely"],
}
_PLACES = ["in the lobby", "on the third floor", "at the depot", "in our shop", "at the clinic", "near the canteen"]
_CLOSINGS = ["Please call me.", "Kind regards.", "I am in until five.", "Write back when you can.", "Bye for now."]


def text_model():
    """The name of a small sentence encoder. The test is skipped unless it has been fetched, as `.ci/run` does."""
    name = "Xenova/all-MiniLM-L6-v2"
    pytest.importorskip("onnxruntime")
    if not pytest.importorskip("huggingface_hub").try_to_load_from_cache(name, "onnx/model_quantized.onnx"):
        pytest.skip(f"{name} has not been fetched")
    return name


def tickets(rows, seed=0):
    """Columns `message`, `region` and `urgent`. The greeting gives the region away."""
    random = np.random.default_rng(seed)
    regions, urgent = random.choice(list(_OPENINGS), rows).tolist(), random.choice(list(_TROUBLE), rows).tolist()
    messages = [
        "{} the {} {} {}. {}".format(
            *map(random.choice, (_OPENINGS[region], _THINGS, _PLACES, _TROUBLE[label], _CLOSINGS))
        )
        for region, label in zip(regions, urgent, strict=True)
    ]
    return {"message": messages, "region": regions, "urgent": urgent}

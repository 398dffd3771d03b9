"""Fit the classifier's heads for the default sentence encoder. Run it after changing an example."""

from pathlib import Path

import torch
from safetensors.torch import save

from smartsight.models import intent
from smartsight.models.sentences import load_sentence_encoder
from smartsight.options import DEFAULT_TEXT_MODEL

if __name__ == "__main__":
    encoder = load_sentence_encoder(DEFAULT_TEXT_MODEL, torch.device("cpu"), local_files_only=False)
    heads = {name: head.contiguous() for name, head in intent.fit_heads(encoder).items()}
    Path(intent.__file__).with_name("heads.safetensors").write_bytes(save(heads))

import pytest
import torch

from xstyle.training.backbone import _random
from xstyle.training.profile import Profile


@pytest.fixture(scope="module")
def backbones(planted, tmp_path_factory):
    """Folders that stand for pretrained models."""
    folders = {}
    for kind in ("encoder-decoder", "masked"):
        torch.manual_seed(0)
        folders[kind] = tmp_path_factory.mktemp(kind)
        for part in _random(kind, Profile.of(planted, 20000)):
            part.save_pretrained(folders[kind])
    return folders

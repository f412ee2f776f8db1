"""A method that inherits from neither paper, written from the base classes alone."""

import pytest

from tests.trained import train_model
from xstyle.corpus.examples import Request
from xstyle.systems import table
from xstyle.systems.model import Model

DENOISER = """
from torch import nn

from xstyle.layers.decoding import Memory
from xstyle.layers.tensors import Texts
from xstyle.layers.transformer import Encoder
from xstyle.training.generator import TransformerGenerator
from xstyle.training.method import Method, Phase


class Network(TransformerGenerator):
    def __init__(self, profile, settings):
        super().__init__(profile, settings)
        self.style_tokens = nn.Embedding(len(profile.styles), settings.model.width)
        self.encoder = Encoder(self.transformer_config())

    def encode(self, source, condition):
        style = self.style_tokens(condition.styles)[:, None]
        return Memory(self.encoder(self.embedding.sequences(source), style))


class Denoiser(Method):
    generator_class = Network

    def phases(self):
        return [Phase("denoising", self.settings.train.warm_steps, self.step)]

    def step(self, step):
        data, network, train = self.training_set, self.generator, self.settings.train
        posts = data.draw_bucket(train.batch, step.rng)
        target = network.ids_of(posts)
        source = Texts.of(data.word_noise(target))
        condition = network.condition([data.in_own_style(post) for post in posts])
        memory = network.encode(source, condition)
        loss = -network.decoder.log_likelihood(memory, source, target).mean()
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(train.warm_rate, step.progress)
        return {"self": loss.item()}
"""


@pytest.mark.slow
def test_one_file_is_a_method_that_learns_and_is_saved(toy, tiny_settings, tmp_path, monkeypatch):
    monkeypatch.setitem(table.OWN, "denoiser", None)  # so that the row is removed afterwards
    (path := tmp_path / "denoiser.py").write_text(DENOISER)
    system = table.name_of(path)
    sizes = {"model.width": 16, "train.batch": 16, "train.warm_steps": 80, "train.max_epochs": 99}
    settings = tiny_settings(system, **sizes, **{"train.warm_rate": 0.01})
    model = Model.from_files(train_model(system, toy, settings, 0, progress=False).model.to_files())
    (answer,) = model.rewrite([Request("tea was quite odd", "chat")])
    assert answer.text in ("tea was so odd", "tea was super odd")

"""Prompting a test's own chat server."""

import xstyle
from xstyle.corpus.examples import Request

POST = "We open 12 new parks today."


def served(server, prompt="{text}", **settings):
    return xstyle.prompted("m", address=server.address, prompt=prompt, **settings)


def written(model, *texts, to="twitter", history=()):
    return [each.text for each in model.rewrite([Request(t, to, tuple(history)) for t in texts])]

"""The code that the training lessons write out in their own cells."""

from random import Random

import pytest
import torch

from xstyle.course import live
from xstyle.training.method import Step
from xstyle.workflows.notebooks import code_cells, notebook_folder, read_notebook


def cells(name, tag):
    notebook = read_notebook(notebook_folder() / f"{name}.ipynb")
    return [cell.source for cell in code_cells(notebook, tag)]


def weights(method):
    networks = (method.generator, method.discriminator)
    return torch.cat([each.detach().flatten() for net in networks for each in net.parameters()])


@pytest.mark.slow
def test_the_persona_lessons_steps_update_the_weights_as_the_packages_do():
    lesson = {}
    exec("\n".join(cells("04_persona_training", "loop")), lesson)
    package = live.untrained("persona")
    twins = {
        "warm_step": package.warm_step,
        "discriminator_step": package.classifier_step,
        "generator_step": package.generator_step,
    }
    # Twice each, since Adam's first update depends only on the signs of the gradient.
    for seed, name in enumerate([*twins, *twins]):
        before = weights(package)
        torch.manual_seed(seed)
        ours = lesson[name](Random(seed))
        torch.manual_seed(seed)
        theirs = twins[name](Step(Random(seed), progress=0))
        assert ours == pytest.approx(theirs, rel=1e-4)
        update = (weights(package) - before).norm()
        assert (weights(lesson["package"]) - weights(package)).norm() < update / 100, name


def test_each_way_to_break_the_model_changes_one_line_and_says_which():
    working, *broken = (source.splitlines()[1:] for source in cells("05_break_it", "loss"))
    assert len(broken) == 5
    for lines in broken:
        (changed,) = (new for old, new in zip(working, lines, strict=True) if new != old)
        assert changed.endswith("# changed")

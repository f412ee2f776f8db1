"""Models of formats 1 and 2, when the Transformer systems were an editing network."""

from collections.abc import Mapping
from typing import Any

from xstyle.errors import InputError
from xstyle.formats.editing.aids import EditingAids, RefereeSettings, VoiceSettings, stored_section
from xstyle.formats.editing.generator import EditingGenerator
from xstyle.formats.mssrnet.generator import RefereedGenerator
from xstyle.formats.mssrnet.network import MSSRNetNetwork
from xstyle.formats.persona.generator import PersonaPlusGenerator
from xstyle.formats.persona.network import PersonaNetwork
from xstyle.formats.rivals import PrunedGenerator
from xstyle.papers.mssrnet import MSSRNetGenerator
from xstyle.papers.persona import PersonaGenerator
from xstyle.plus.marks import MarkEditor
from xstyle.plus.mssrnet import SpanFiller
from xstyle.plus.writer import Writer
from xstyle.settings import Settings
from xstyle.training.generator import Rewriter
from xstyle.training.profile import Profile
from xstyle.training.transformer_generator import TransformerGenerator

_THEN: dict[type[Rewriter], type[Rewriter]] = {
    PersonaGenerator: PersonaNetwork,
    MSSRNetGenerator: MSSRNetNetwork,
    Writer: PersonaPlusGenerator,
    MarkEditor: PersonaPlusGenerator,
    SpanFiller: RefereedGenerator,
}


def earlier_generator(
    today: type[Rewriter], profile: Profile, settings: Settings, stored: Mapping[str, Any]
) -> Rewriter:
    """The network that such a model's weights fit, where its system now has `today`."""
    if hasattr(today, "backbone_class"):  # DIRR or BARTM, which are in a layer above this one
        return type(today.__name__, (PrunedGenerator, today), {})(profile, settings)
    kind = _THEN.get(today, today)
    if issubclass(kind, EditingGenerator):
        generator = kind(profile, settings, stored_section(EditingAids, "aids", stored))
        if isinstance(generator, PersonaPlusGenerator):
            generator.voice = stored_section(VoiceSettings, "voice", stored)
        if isinstance(generator, RefereedGenerator):
            generator.referee = stored_section(RefereeSettings, "referee", stored)
        return generator
    if issubclass(kind, TransformerGenerator):
        raise InputError(
            f"these weights are of an earlier network than {today.__name__} inherits from: train "
            "the method again, or let its file's generator inherit from PersonaNetwork "
            "(xstyle.formats.persona.network) or MSSRNetNetwork (xstyle.formats.mssrnet.network)"
        )
    return kind(profile, settings)

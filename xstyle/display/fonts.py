"""A font for a page that must open anywhere."""

import base64
import io

from fontTools import subset, ttLib

from xstyle.plots.theme import cjk_font


def font_face(page: str) -> str:
    """Embed the page's Chinese characters, for readers whose machine has no font for them."""
    wanted = {ord(character) for character in page if "\u2e80" <= character <= "\uffef"}
    path = cjk_font()
    if not wanted or path is None:
        return ""
    font = ttLib.TTFont(path, fontNumber=0, recalcTimestamp=False)
    subsetter = subset.Subsetter(
        subset.Options(drop_tables=["GSUB", "GPOS", "GDEF", "BASE", "DSIG"])
    )
    subsetter.populate(unicodes=wanted)
    subsetter.subset(font)
    font.flavor, buffer = "woff", io.BytesIO()
    font.save(buffer)
    data = base64.b64encode(buffer.getvalue()).decode()
    return f"@font-face {{ font-family: Embedded; src: url(data:font/woff;base64,{data}); }}\n"

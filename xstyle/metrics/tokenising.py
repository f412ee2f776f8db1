"""Anyone's outputs, cut into tokens as the corpus was."""

from collections.abc import Sequence

import regex

from xstyle.corpus.tokens import CLITIC, Tokeniser, choose_segmentation

Tokens = tuple[str, ...]
_LOOSE_CLITIC = regex.compile(rf"(?i)(?<=\p{{L}}) (?={CLITIC.pattern}\b)")
_EVIDENT = 0.3  # more of the outputs than of the sources look typed; a stray few do not count


def tokenise_outputs(
    outputs: Sequence[str], sources: Sequence[str], tokeniser: Tokeniser
) -> tuple[list[Tokens], bool]:
    """The tokens, and whether typed outputs had to be brought to a tokenised corpus's form.

    Otherwise a difference of convention (`didn't.` for `did n't .`) would count as an edit.
    """
    if tokeniser.segmentation != "spaces":
        texts = (
            output if _LOOSE_CLITIC.search(source) else _LOOSE_CLITIC.sub("", output)
            for output, source in zip(outputs, sources, strict=True)
        )
        return [tokeniser(text) for text in texts], False
    is_chinese = choose_segmentation(sources) == "jieba"

    def looks_typed(text: str) -> bool:
        return len(text.split()) == 1 if is_chinese else not tokeniser.is_tokenised(text)

    typed = sum(map(looks_typed, outputs)) - sum(map(looks_typed, sources))
    if typed <= _EVIDENT * len(outputs):
        return [tokeniser(output) for output in outputs], False
    cutter = Tokeniser("jieba") if is_chinese else tokeniser
    keeps_case = 2 * sum(source != source.lower() for source in sources) > len(sources)
    return [
        tuple(text[start:end] if keeps_case else form for form, start, end in cutter.spans(text))
        for text in outputs
    ], True

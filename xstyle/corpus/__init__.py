"""From files of posts to tokenised splits, in which no test post leaks into training.

A corpus flows one way, and no step imports or calls a later one:

    read       `sources.load_corpus` takes files (`readers`), a download (`public`) or generated
               posts (`planted`)
    clean      the readers keep each author's own words, once, and give a `Corpus` of `Post`s
    tokenise   `preparation.prepare` turns each post into an `Example`
    split      it then holds out dev and test posts, and gives a `dataset.Dataset`
    batch      `xstyle.training` encodes the examples with a `Vocabulary`, and pads them

`examples` defines the values that pass between the steps, and `summary` reports on all of them for
`xstyle data`. `rewrite` and `blemishes` compare a rewritten post with its source.
"""

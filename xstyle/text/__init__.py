"""From a post to tokens, and from a model's tokens back to a post.

    platforms     each platform's links, mentions, hashtags and length limit
    tokens        the tokeniser, which records where each token stood
    punctuation   quotes, brackets and spaces, and where to cut a long post
    surface       spelling and capitals, and `restore`, which writes out a rewrite

Everything here works on plain strings, and knows nothing of a corpus.
"""

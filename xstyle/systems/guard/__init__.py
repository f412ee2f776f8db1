"""The guard, which accepts a rewrite only if it says what its source says.

It aligns the two texts word by word, in English or Chinese, and refuses each difference that is
not known to be harmless. Its word lists, `english.toml` and `chinese.toml`, are model-written. It
shares no list or model with the metrics. Read its modules in this order: `terms` cuts a post into
normalised terms, `optional` marks those that claim nothing, `alignment` matches them across two
texts, `check` gives the verdict, and `excerpts` chooses the sentences of a shortened post.

A rewrite may change:

- capitals, most punctuation, contractions and abbreviations (w/, gov't, EPA);
- a number's spelling (five, 5, $5M, 五十), but not its value, its unit or what it counts;
- articles, greetings, interjections, "very" and its like, and "I am" before "proud";
- a word, for a listed synonym;
- where a time or an if-clause stands, active and passive, and the order of "tea and cake";
- "Read more here:" just before a link, unless the post warns against that link;
- a # on a word, and a closing hashtag that repeats the post or gives a mood;
- an opening or sign-off that is usual in the history, unless it holds a number, link, mention,
  time or negation;
- emoji of mood or decoration, and those of a flag, food or animal that the post names.

All else must stay: names, mentions, links, quotations, negations, hedges, conditions, tense,
questions, and emoji of irony (🙄) or verdict (❌). Bad news gains no laughter, cheerful emoji or
exclamation mark. Where the styles differ in sentiment, words of praise and blame may change too,
with a negation that leads up to them.

The guard compares words, and knows no facts. A synonym can be wrong for a word's rarer sense, and a
dropped "lol" can hide a joke. One unlisted synonym fails a rewrite, so of a free paraphrase only
the listed edits survive. `benchmarks/guard/measure.py` measures both kinds of error.
"""

from xstyle.systems.guard.check import Guard

__all__ = ["Guard"]

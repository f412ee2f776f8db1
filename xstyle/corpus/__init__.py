"""From files of posts to tokenised, leak-free splits with histories."""

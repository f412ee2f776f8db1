from tests.toys import aids, moods, seeded, sequences, tiny, tiny_settings, toy  # noqa: F401

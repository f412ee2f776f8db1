from tests.toys import seeded, tiny, tiny_settings, toy  # noqa: F401

from tests.toys import seeded, sequences  # noqa: F401

from tests.toys import moods, seeded  # noqa: F401

from tests.toys import moods  # noqa: F401

import gc
import os

from hypothesis import settings

# The tests run in several processes, and idle threads that spin would starve each other.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would go through all that torch and its peers imported

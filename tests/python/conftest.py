import os
import tempfile

from hypothesis import HealthCheck, settings

# Two CPU devices, so that a JAX array can be sharded; and GPU memory left for the other libraries.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

_cache = tempfile.TemporaryDirectory(prefix="treefold-test-")
os.environ.setdefault("TREEFOLD_CACHE_DIR", _cache.name)

settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1000)
settings.load_profile("quick")

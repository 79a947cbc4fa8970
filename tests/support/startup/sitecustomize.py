"""Every Python that a test starts would otherwise search its imports for garbage as it goes."""

import gc

gc.set_threshold(100_000)

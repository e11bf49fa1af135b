"""Models of the time to an event, as estimators that drop into scikit-learn code."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""What the scripts and the command share: flags, and the run folder with its model, tables and report."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""The classic graph neural network methods on PyTorch Geometric.

Names load on first use, so that `pyg-course --help` does not wait for torch. `__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

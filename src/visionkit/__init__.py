"""From your own pictures to an image classifier you can trust.

Importing this package loads nothing else: each name is imported when it is first used.
"""

import lazy_loader

# The public names stand once, in __init__.pyi, where type checkers read them too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

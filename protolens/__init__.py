"""Image classifiers that explain themselves."""

from pkgutil import extend_path

# In a clone this folder hides the installed package, which alone holds the subpackages.
__path__ = extend_path(__path__, __name__)

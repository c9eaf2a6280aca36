"""Is found in TensorFlow's place, and puts the installed TensorFlow there."""

from shoal._frontend import loader

loader.import_tensorflow()

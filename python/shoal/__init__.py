"""A distributed dataflow runtime. `shoal.v1` offers it under TensorFlow 1's names."""


def __getattr__(name: str) -> str:
    # Looked up late, so that the `shoal` command starts without the engine or NumPy.
    if name == "__version__":
        from shoal import _core

        return _core.VERSION
    raise AttributeError(f"module 'shoal' has no attribute {name!r}")

"""The distribution strategies, which Shoal lacks. They exist so as to be refused by name."""


class Strategy:
    _refusal = (
        "it has no distribution strategies. Without one, a job trains on the workers and the "
        "parameter servers that TF_CONFIG names"
    )

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError(f"Shoal cannot run {type(self).__name__}: {self._refusal}")


class CentralStorageStrategy(Strategy): ...


class CollectiveAllReduceStrategy(Strategy): ...


class MirroredStrategy(Strategy): ...


class MultiWorkerMirroredStrategy(Strategy): ...


class OneDeviceStrategy(Strategy): ...


class ParameterServerStrategy(Strategy): ...


class TPUStrategy(Strategy): ...


def has_strategy() -> bool:
    return False

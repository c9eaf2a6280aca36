"""tf.train."""

from shoal import _face
from shoal._client.cluster import ClusterSpec
from shoal._client.device_setter import replica_device_setter
from shoal._client.server import Server

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._storage.checkpoint_reader": "NewCheckpointReader list_variables load_checkpoint "
        "load_variable",
        "shoal._storage.checkpoint_state": "checkpoint_exists generate_checkpoint_state_proto "
        "get_checkpoint_mtimes get_checkpoint_state latest_checkpoint remove_checkpoint "
        "update_checkpoint_state",
        "shoal._storage.event_files": "SummaryWriter=FileWriter summary_iterator",
        "shoal._storage.graph_files": "write_graph",
        "shoal._storage.meta_graph": "export_meta_graph import_meta_graph",
        "shoal._storage.saver": "Saver",
        "shoal._storage.warm_start": "init_from_checkpoint",
        "shoal._wire.meta_graph_pb2": "SaverDef",
        "shoal._wire.config_pb2": "ClusterDef JobDef ServerDef",
    },
)

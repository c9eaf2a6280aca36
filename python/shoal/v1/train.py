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
        "shoal._train.checkpoint_hook": "CheckpointSaverHook CheckpointSaverListener",
        "shoal._train.control_hooks": (
            "FeedFnHook FinalOpsHook GlobalStepWaiterHook NanTensorHook StopAtStepHook"
        ),
        "shoal._train.coordinator": "Coordinator LooperThread",
        "shoal._train.decay": (
            "cosine_decay cosine_decay_restarts exponential_decay inverse_time_decay "
            "natural_exp_decay piecewise_constant piecewise_constant_decay=piecewise_constant "
            "polynomial_decay"
        ),
        "shoal._train.endings": "NanLossDuringTrainingError",
        "shoal._train.monitored": "MonitoredSession SingularMonitoredSession",
        "shoal._train.moving_average": "ExponentialMovingAverage",
        "shoal._train.optimizer": "Optimizer",
        "shoal._train.periodic": "SecondOrStepTimer",
        "shoal._train.queue_runner": "QueueRunner add_queue_runner start_queue_runners",
        "shoal._train.report_hooks": (
            "LoggingTensorHook ProfilerHook StepCounterHook SummarySaverHook"
        ),
        "shoal._train.run_hook": (
            "SessionRunArgs SessionRunContext SessionRunHook SessionRunValues"
        ),
        "shoal._train.scaffold": (
            "ChiefSessionCreator Scaffold SessionCreator WorkerSessionCreator"
        ),
        "shoal._train.session_manager": "SessionManager",
        "shoal._train.step": (
            "assert_global_step create_global_step get_global_step get_or_create_global_step "
            "global_step"
        ),
        "shoal._train.supervisor": "Supervisor basic_train_loop",
        "shoal._train.sync_replicas": "SyncReplicasOptimizer",
        "shoal._train.training_session": "MonitoredTrainingSession",
        "shoal._train.update_rules": (
            "AdagradOptimizer AdamOptimizer FtrlOptimizer GradientDescentOptimizer "
            "MomentumOptimizer RMSPropOptimizer"
        ),
        "shoal._train": "queue_runner",
        "shoal._wire.config_pb2": "ClusterDef JobDef ServerDef",
    },
)

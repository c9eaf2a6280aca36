"""tf.train."""

from shoal import _face
from shoal._v1.client.cluster import ClusterSpec
from shoal._v1.client.device_setter import replica_device_setter
from shoal._v1.client.server import Server

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.storage.checkpoint_reader": "NewCheckpointReader list_variables load_checkpoint "
        "load_variable",
        "shoal._v1.storage.checkpoint_state": "checkpoint_exists generate_checkpoint_state_proto "
        "get_checkpoint_mtimes get_checkpoint_state latest_checkpoint remove_checkpoint "
        "update_checkpoint_state",
        "shoal._v1.storage.event_files": "SummaryWriter=FileWriter summary_iterator",
        "shoal._v1.storage.file_ops": "match_filenames_once",
        "shoal._v1.storage.graph_files": "write_graph",
        "shoal._v1.storage.meta_graph": "export_meta_graph",
        "shoal._v1.storage.new_checkpoints": "checkpoints_iterator",
        "shoal._v1.train.meta_graph_import": "import_meta_graph",
        "shoal._v1.storage.saver": "Saver",
        "shoal._v1.storage.vocabulary_warm_start": "VocabInfo warm_start",
        "shoal._v1.storage.warm_start": "init_from_checkpoint",
        "shoal._wire.example_pb2": "BytesList Example Feature FeatureList FeatureLists Features "
        "FloatList Int64List SequenceExample",
        "shoal._wire.meta_graph_pb2": "SaverDef",
        "shoal._v1.train.batching": "batch batch_join maybe_batch maybe_batch_join "
        "maybe_shuffle_batch maybe_shuffle_batch_join shuffle_batch shuffle_batch_join",
        "shoal._v1.train.checkpoint_hook": "CheckpointSaverHook CheckpointSaverListener",
        "shoal._v1.train.control_hooks": (
            "FeedFnHook FinalOpsHook GlobalStepWaiterHook NanTensorHook StopAtStepHook"
        ),
        "shoal._v1.train.coordinator": "Coordinator LooperThread",
        "shoal._v1.train.decay": (
            "cosine_decay cosine_decay_restarts exponential_decay inverse_time_decay "
            "natural_exp_decay piecewise_constant piecewise_constant_decay=piecewise_constant "
            "polynomial_decay"
        ),
        "shoal._v1.train.endings": "NanLossDuringTrainingError",
        "shoal._v1.train.monitored": "MonitoredSession SingularMonitoredSession",
        "shoal._v1.variables.moving_average": "ExponentialMovingAverage",
        "shoal._v1.train.optimizer": "Optimizer",
        "shoal._v1.train.periodic": "SecondOrStepTimer",
        "shoal._v1.train.producers": "input_producer limit_epochs range_input_producer "
        "slice_input_producer string_input_producer",
        "shoal._v1.train.queue_runner": "QueueRunner add_queue_runner start_queue_runners",
        "shoal._v1.train.report_hooks": (
            "LoggingTensorHook ProfilerHook StepCounterHook SummarySaverHook"
        ),
        "shoal._v1.train.run_hook": (
            "SessionRunArgs SessionRunContext SessionRunHook SessionRunValues"
        ),
        "shoal._v1.train.scaffold": (
            "ChiefSessionCreator Scaffold SessionCreator WorkerSessionCreator"
        ),
        "shoal._v1.train.session_manager": "SessionManager",
        "shoal._v1.train.step": (
            "assert_global_step create_global_step get_global_step get_or_create_global_step "
            "global_step"
        ),
        "shoal._v1.train.supervisor": "Supervisor basic_train_loop",
        "shoal._v1.train.sync_replicas": "SyncReplicasOptimizer",
        "shoal._v1.train.training_session": "MonitoredTrainingSession",
        "shoal._v1.train.update_rules": (
            "AdadeltaOptimizer AdagradOptimizer AdamAsyncOptimizer AdamOptimizer FtrlOptimizer "
            "GradientDescentOptimizer MomentumOptimizer ProximalAdagradOptimizer "
            "ProximalGradientDescentOptimizer RMSPropOptimizer"
        ),
        "shoal._v1.train": "queue_runner",
        "shoal._wire.config_pb2": "ClusterDef JobDef ServerDef",
    },
)

"""tf.estimator."""

from shoal import _face

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.estimator.canned.baseline": (
            "BaselineClassifier BaselineEstimator BaselineRegressor"
        ),
        "shoal._v1.estimator.canned.combined": (
            "DNNLinearCombinedClassifier DNNLinearCombinedEstimator DNNLinearCombinedRegressor"
        ),
        "shoal._v1.estimator.canned.dnn": "DNNClassifier DNNEstimator DNNRegressor",
        "shoal._v1.estimator.canned.head": "Head",
        "shoal._v1.estimator.canned.head_classes": (
            "BinaryClassHead LogisticRegressionHead MultiClassHead MultiLabelHead "
            "PoissonRegressionHead RegressionHead"
        ),
        "shoal._v1.estimator.canned.linear": "LinearClassifier LinearEstimator LinearRegressor",
        "shoal._v1.estimator.canned.multi_head": "MultiHead",
        "shoal._v1.estimator.canned.parse_specs": (
            "classifier_parse_example_spec regressor_parse_example_spec"
        ),
        "shoal._v1.estimator.estimator": "Estimator",
        "shoal._v1.estimator.exporters": "BestExporter Exporter FinalExporter LatestExporter",
        "shoal._v1.estimator.extenders": "add_metrics",
        "shoal._v1.estimator.job_specs": "EvalSpec TrainSpec",
        "shoal._v1.estimator.run_config": "RunConfig",
        "shoal._v1.estimator.spec": "EstimatorSpec ModeKeys",
        "shoal._v1.estimator.training": "train_and_evaluate",
        "shoal._v1.estimator.warm_starting": "WarmStartSettings",
        "shoal.v1.train": (
            "CheckpointSaverHook CheckpointSaverListener FeedFnHook FinalOpsHook "
            "GlobalStepWaiterHook LoggingTensorHook NanLossDuringTrainingError NanTensorHook "
            "ProfilerHook SecondOrStepTimer SessionRunArgs SessionRunContext SessionRunHook "
            "SessionRunValues StepCounterHook StopAtStepHook SummarySaverHook VocabInfo"
        ),
    },
)

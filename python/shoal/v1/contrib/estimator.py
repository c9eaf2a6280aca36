"""tf.contrib.estimator."""

from shoal import _face

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.estimator.canned.head_functions": (
            "binary_classification_head logistic_regression_head multi_class_head "
            "multi_label_head poisson_regression_head regression_head"
        ),
        "shoal._v1.estimator.canned.logits": "dnn_logit_fn_builder linear_logit_fn_builder",
        "shoal._v1.estimator.canned.multi_head": "multi_head",
        "shoal._v1.estimator.extenders": "add_metrics forward_features",
        "shoal._v1.estimator.results": "read_eval_metrics",
        "shoal.v1.estimator": (
            "BaselineEstimator DNNEstimator DNNLinearCombinedEstimator LinearEstimator"
        ),
        "shoal._v1.train.clipped_optimizer": "clip_gradients_by_norm",
        "shoal.v1.estimator.experimental": (
            "InMemoryEvaluatorHook make_early_stopping_hook make_stop_at_checkpoint_step_hook "
            "stop_if_higher_hook stop_if_lower_hook stop_if_no_decrease_hook "
            "stop_if_no_increase_hook"
        ),
    },
)

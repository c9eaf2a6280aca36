"""tf.estimator.experimental."""

from shoal import _face

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.estimator.canned.logits": "dnn_logit_fn_builder linear_logit_fn_builder",
        "shoal._v1.estimator.early_stopping": (
            "make_early_stopping_hook make_stop_at_checkpoint_step_hook stop_if_higher_hook "
            "stop_if_lower_hook stop_if_no_decrease_hook stop_if_no_increase_hook"
        ),
        "shoal._v1.estimator.in_memory": "InMemoryEvaluatorHook",
    },
)

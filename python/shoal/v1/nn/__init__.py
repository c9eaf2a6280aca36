"""tf.nn."""

from shoal import _face
from shoal._v1.nn.activations import (
    bias_add,
    crelu,
    dropout,
    elu,
    in_top_k,
    leaky_relu,
    log_softmax,
    relu,
    relu6,
    relu_layer,
    selu,
    softmax,
    swish,
    top_k,
    xw_plus_b,
    zero_fraction,
)
from shoal._v1.nn.convolution import avg_pool, conv1d, conv2d, max_pool
from shoal._v1.nn.cross_entropy import (
    l2_loss,
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits_v2,
    sparse_softmax_cross_entropy_with_logits,
    weighted_cross_entropy_with_logits,
)
from shoal._v1.nn.embedding import (
    embedding_lookup,
    embedding_lookup_sparse,
    group_embedding_lookup,
    group_embedding_lookup_sparse,
    safe_embedding_lookup_sparse,
)
from shoal._v1.nn.normalization import (
    batch_normalization,
    fused_batch_norm,
    l2_normalize,
    lrn,
    moments,
)
from shoal._v1.nn.normalization import lrn as local_response_normalization
from shoal._v1.nn.sampling import (
    compute_accidental_hits,
    log_uniform_candidate_sampler,
    nce_loss,
    sampled_softmax_loss,
    uniform_candidate_sampler,
)
from shoal._v1.ops.elementwise import sigmoid, softplus, softsign, tanh

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.rnn.dynamic": "bidirectional_dynamic_rnn dynamic_rnn",
        "shoal._v1.rnn.static": "static_bidirectional_rnn static_rnn",
    },
)

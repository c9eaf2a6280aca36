"""The names that recommendation code uses most exist in all their spellings, with their keywords.

What each does is tested against TensorFlow in its own area.
"""

import subprocess
import sys

# A line has a name, with alternatives in braces, and then keywords that it takes.
NAMES = """
{data,python.data.ops.readers}.TFRecordDataset num_parallel_reads compression_type
{data,python.data.ops.readers}.TextLineDataset compression_type
{data,python.data.ops.dataset_ops}.Dataset.{from_tensor_slices,repeat,prefetch,shard,apply,skip}
data.Dataset.list_files seed
data.Dataset.batch drop_remainder
data.Dataset.map num_parallel_calls
data.Dataset.shuffle buffer_size seed reshuffle_each_iteration
{data.experimental,contrib.data}.AUTOTUNE
{data.experimental,contrib.data}.parallel_interleave sloppy
data.Iterator.get_next
{data,data.Dataset}.{make_one_shot_iterator,make_initializable_iterator}
{,io,python.ops.parsing_ops}.FixedLenFeature dtype shape default_value
{,io,python.ops.parsing_ops}.{VarLenFeature,parse_single_example,parse_example,decode_raw}
{,io,python.ops.parsing_ops}.decode_csv record_defaults field_delim use_quote_delim na_value
{train,core.example.example_pb2}.Example
{train,core.example.feature_pb2}.{Features,Feature,FloatList,Int64List,BytesList}
{python_io,io,python.lib.io.tf_record}.TFRecordWriter
string_split skip_empty
python.ops.string_ops.{string_split,string_to_hash_bucket_fast}
{string_to_hash_bucket_fast,strings.to_hash_bucket_fast}
{string_to_number,strings.to_number,python.ops.parsing_ops.string_to_number} out_type
contrib.lookup.index_table_from_tensor mapping default_value num_oov_buckets
python.ops.lookup_ops.index_table_from_tensor vocabulary_list default_value num_oov_buckets
{nn,python.ops.embedding_ops}.safe_embedding_lookup_sparse sparse_weights combiner max_norm
contrib.layers.safe_embedding_lookup_sparse sparse_weights combiner max_norm
COLUMNS.numeric_column normalizer_fn dtype default_value shape
COLUMNS.embedding_column dimension combiner max_norm initializer trainable
COLUMNS.embedding_column ckpt_to_load_from tensor_name_in_ckpt
{feature_column,python.feature_column.feature_column}.input_layer cols_to_output_tensors
COLUMNS.categorical_column_with_hash_bucket dtype
COLUMNS.categorical_column_with_identity default_value
COLUMNS.{bucketized_column,crossed_column,indicator_column}
{feature_column,python.feature_column.feature_column}.make_parse_example_spec
COLUMNS.categorical_column_with_vocabulary_{list,file} dtype num_oov_buckets default_value
feature_column.linear_model units sparse_combiner weight_collections trainable
COLUMNS.shared_embedding_columns combiner shared_embedding_collection_name
{estimator,python.estimator.model_fn}.ModeKeys.{TRAIN,EVAL,PREDICT}
{estimator,python.estimator.run_config}.RunConfig model_dir session_config tf_random_seed
estimator.RunConfig save_checkpoints_steps save_checkpoints_secs keep_checkpoint_max
estimator.RunConfig log_step_count_steps save_summary_steps train_distribute eval_distribute
estimator.RunConfig.replace
{estimator,python.estimator.estimator}.Estimator model_fn config params model_dir warm_start_from
{estimator,python.estimator.model_fn}.EstimatorSpec loss train_op eval_metric_ops predictions
estimator.EstimatorSpec export_outputs scaffold training_hooks training_chief_hooks
{estimator,python.estimator.training}.TrainSpec max_steps hooks
estimator.EvalSpec steps throttle_secs start_delay_secs exporters name hooks
{estimator,python.estimator.training}.{EvalSpec,train_and_evaluate}
estimator.Estimator.evaluate steps hooks checkpoint_path name
estimator.Estimator.export_savedmodel checkpoint_path strip_default_attrs as_text
estimator.Estimator.export_saved_model checkpoint_path as_text
estimator.Estimator.predict predict_keys hooks checkpoint_path yield_single_examples
estimator.Estimator.train hooks max_steps steps saving_listeners
estimator.DNNLinearCombinedClassifier dnn_optimizer dnn_dropout batch_norm n_classes
estimator.DNNLinearCombinedClassifier label_vocabulary linear_optimizer weight_column
estimator.DNNLinearCombinedClassifier dnn_activation_fn input_layer_partitioner loss_reduction
{estimator,python.estimator.canned.linear}.LinearClassifier optimizer partitioner weight_column
{estimator,python.estimator.canned.dnn}.DNNClassifier
python.estimator.canned.head._binary_logistic_head_with_sigmoid_cross_entropy_loss
{estimator.export,python.estimator.export.export_output}.PredictOutput
{estimator.export,python.estimator.export.export}.build_{parsing,raw}_serving_input_receiver_fn
{estimator.export,python.estimator.export.export}.ServingInputReceiver
{saved_model,{,python}.saved_model.signature_constants}.DEFAULT_SERVING_SIGNATURE_DEF_KEY
{saved_model,{,python}.saved_model.signature_constants}.PREDICT_METHOD_NAME
{saved_model.Builder,{,python}.saved_model.builder.SavedModelBuilder}
{saved_model,{,python}.saved_model.tag_constants}.SERVING
{saved_model,{,python}.saved_model.signature_def_utils}.build_signature_def
{saved_model,{,python}.saved_model.utils}.build_tensor_info
{train,python.training.adadelta}.AdadeltaOptimizer
train.ProximalAdagradOptimizer l1_regularization_strength l2_regularization_strength
{train,python.training.proximal_gradient_descent}.ProximalGradientDescentOptimizer
contrib.layers.l2_regularizer
contrib.layers.xavier_initializer uniform seed
contrib.layers.variance_scaling_initializer factor mode uniform
contrib.layers.batch_norm decay center scale updates_collections is_training reuse scope
{,linalg,python.ops.special_math_ops}.einsum
{,python.ops.array_ops}.{reverse_sequence,diag,diag_part}
linalg.{diag,diag_part,tensor_diag,tensor_diag_part}
{,python.ops.script_ops}.py_func
{nn.rnn_cell,contrib.rnn,python.ops.rnn_cell,python.ops.rnn_cell_impl}.{GRU,LSTM,RNN,MultiRNN}Cell
{nn,python.ops.rnn}.dynamic_rnn sequence_length initial_state dtype scope
python.ops.rnn_cell_impl._concat
contrib.rnn.python.ops.core_rnn_cell._Linear
{,python}.keras.layers.{Dense,Embedding,Layer,Input,Activation,Concatenate,Dropout,Flatten}
{,python}.keras.layers.{Lambda,Add,Conv1D,LayerNormalization,Reshape}
{,python}.keras.Input
{,python}.keras.backend.{mean,batch_dot,repeat_elements,square}
{,python}.keras.{initializers.Zeros,regularizers.l2,preprocessing.sequence.pad_sequences}
{,python.eager.context}.executing_eagerly
python.ops.losses.losses.{Reduction,log_loss,sigmoid_cross_entropy}
python.util.tf_export.{tf_export,estimator_export}
python.framework.tensor_shape.unknown_shape ndims
"""
COLUMNS = "{feature_column,python.feature_column.{feature_column_lib,feature_column_v2}}"

# It gets the lines with their alternatives spelt out, and prints what is wrong with each.
PROGRAM = """
import importlib, inspect, sys
import tensorflow

def find(name):
    found = None
    for end, part in enumerate(name.split("."), 1):
        found = getattr(found, part, None)
        if found is None:
            found = importlib.import_module(".".join(name.split(".")[:end]))
    return found

for name, *keywords in map(str.split, sys.stdin):
    try:
        target = find(name)
        unknown = keywords and set(keywords) - set(inspect.signature(target).parameters)
        if unknown:
            print(name, "does not take", unknown)
    except ImportError as error:
        print(name, error)
"""


def expanded(pattern):
    head, brace, tail = pattern.partition("}")
    if not brace:
        return {pattern.replace("..", ".").lstrip(".")}
    start, _, choices = head.rpartition("{")
    return set().union(*(expanded(start + choice + tail) for choice in choices.split(",")))


def spellings():
    for line in NAMES.replace("COLUMNS", COLUMNS).strip().splitlines():
        pattern, _, keywords = line.partition(" ")
        for name in sorted(expanded(pattern)):
            yield f"tensorflow.{name} {keywords}"
            if name.startswith("python.estimator."):
                yield f"tensorflow_estimator.{name} {keywords}"
            elif not name.startswith(("python.", "core.", "contrib.")):
                yield f"tensorflow.compat.v1.{name} {keywords}"


def test_each_exists_with_its_keywords():
    lines = list(spellings())
    command = [sys.executable, "-m", "shoal", "run", "-c", PROGRAM]
    done = subprocess.run(
        command, input="\n".join(lines), capture_output=True, text=True, timeout=120
    )
    assert len(lines) > 400
    assert (done.stdout, done.stderr, done.returncode) == ("", "", 0)

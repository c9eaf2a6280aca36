"""A wide-and-deep Estimator that predicts from census records who earns over $50,000 a year.

It is an ordinary TensorFlow 1 program, and each task of a cluster runs it with its own TF_CONFIG.
demo.py writes the CSV files and starts it like this:

    shoal launch --chief --workers 1 --ps 2 --evaluator train.py --data DIR --model-dir DIR
"""

import argparse
import os

import tensorflow.compat.v1 as tf

NUMBERS = ["age", "education-num", "capital-gain", "capital-loss", "hours-per-week"]
WORDS = ["workclass", "education", "marital-status", "occupation", "relationship", "native-country"]
LABEL = "income"
BATCH = 128


def feature_columns():
    """The wide part memorises categories and their crosses, and the deep part generalises."""
    fc = tf.feature_column
    words = [fc.categorical_column_with_hash_bucket(name, 1000) for name in WORDS]
    age = fc.bucketized_column(fc.numeric_column("age"), [22, 26, 30, 35, 40, 50, 60, 65])
    gain = fc.bucketized_column(fc.numeric_column("capital-gain"), [1, 3000, 5000, 7000, 10000])
    loss = fc.bucketized_column(fc.numeric_column("capital-loss"), [1, 1500, 1800, 2000, 2400])
    crosses = [
        fc.crossed_column(["education", "occupation"], 1000),
        fc.crossed_column([age, "marital-status"], 1000),
    ]
    numbers = [fc.numeric_column(name, normalizer_fn=tf.math.log1p) for name in NUMBERS]
    embeddings = [fc.embedding_column(word, 8) for word in words]
    return [*words, age, gain, loss, *crosses], [*numbers, *embeddings]


def make_model(config):
    wide, deep = feature_columns()
    return tf.estimator.DNNLinearCombinedClassifier(
        linear_feature_columns=wide,
        linear_optimizer=tf.train.FtrlOptimizer(0.05, l2_regularization_strength=1.0),
        dnn_feature_columns=deep,
        dnn_hidden_units=[64, 32],
        dnn_optimizer=tf.train.AdagradOptimizer(0.02),
        config=config,
    )


def parse(lines):
    defaults = [[0.0]] * len(NUMBERS) + [[""]] * (len(WORDS) + 1)
    fields = tf.io.decode_csv(lines, defaults)
    features = dict(zip([*NUMBERS, *WORDS, LABEL], fields, strict=True))
    return features, tf.equal(features.pop(LABEL), ">50K")


def training_input(folder, config):
    """Each worker has a share of the files. The chief is the first worker."""
    paths = sorted(tf.io.gfile.glob(os.path.join(folder, "train-*.csv")))
    own = paths[config.global_id_in_cluster :: config.num_worker_replicas]
    return tf.data.TextLineDataset(own).shuffle(10_000).repeat().batch(BATCH).map(parse).prefetch(2)


def held_out_input(folder):
    return tf.data.TextLineDataset(os.path.join(folder, "held-out.csv")).batch(512).map(parse)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", required=True, help="the folder of the CSV files")
    parser.add_argument("--model-dir", required=True, help="for checkpoints, events and the export")
    parser.add_argument("--steps", type=int, default=5000, help="for all workers together")
    args = parser.parse_args()
    tf.disable_v2_behavior()
    tf.logging.set_verbosity(tf.logging.INFO)

    model = make_model(
        tf.estimator.RunConfig(args.model_dir, save_checkpoints_steps=2000, log_step_count_steps=50)
    )
    wide, deep = feature_columns()
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(
        tf.feature_column.make_parse_example_spec(wide + deep)
    )
    tf.estimator.train_and_evaluate(
        model,
        tf.estimator.TrainSpec(lambda config: training_input(args.data, config), args.steps),
        tf.estimator.EvalSpec(
            lambda: held_out_input(args.data),
            steps=None,
            exporters=tf.estimator.FinalExporter("census", receiver),
        ),
    )


if __name__ == "__main__":
    main()

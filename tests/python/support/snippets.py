"""Runs a few lines of graph-building code on both engines, and compares what they make.

A snippet's last line is an expression. It may use `tf`, `np`, and these fed placeholders:
x float32 [2, 3], y float32 [None, 3], n int32 [], ids int32 [None], unknown float32 of any rank.
"""


def observe(tf, source, with_names):
    """The type, static shape, device and value of each tensor, and any other value's repr."""
    import ast

    import numpy as np

    grid = np.arange(6, dtype=np.float32).reshape(2, 3) - 1.5
    inputs = {
        "x": (tf.float32, [2, 3], grid),
        "y": (tf.float32, [None, 3], grid[::-1] + 4),
        "n": (tf.int32, [], 2),
        "ids": (tf.int32, [None], [1, 0, 1]),
        "unknown": (tf.float32, None, grid),
    }
    names = {name: tf.placeholder(t, shape, name) for name, (t, shape, _) in inputs.items()}
    feeds = {names[name]: value for name, (_, _, value) in inputs.items()}
    names.update(tf=tf, np=np)
    *statements, last = ast.parse(source).body
    exec(compile(ast.Module(statements, []), "<snippet>", "exec"), names)
    result = eval(compile(ast.Expression(last.value), "<snippet>", "eval"), names)

    def describe(item, session):
        if isinstance(item, (list, tuple)):
            return [describe(member, session) for member in item]
        if isinstance(item, tf.SparseTensor):
            return [repr(item.shape.as_list()), list(session.run(item, feeds))]
        if isinstance(item, tf.Operation):
            return [item.name * with_names, repr(session.run(item, feeds))]
        if not isinstance(item, (tf.Tensor, tf.Variable)):
            return repr(item)
        shape = item.shape.as_list() if item.shape.rank is not None else None
        facts = repr([item.name * with_names, item.dtype.name, shape])
        return [facts, session.run(item, feeds)]

    if not any(
        isinstance(leaf, (tf.Tensor, tf.Variable, tf.Operation, tf.SparseTensor))
        for leaf in tf.nest.flatten(result)
    ):
        return describe(result, None)
    with tf.Session() as session:
        session.run([variable.initializer for variable in tf.global_variables()], feeds)
        return describe(result, session)


def cases(text):
    """The snippets of a text: one a line, unless lines after it are indented or start with "| "."""
    snippets = []
    for line in text.strip().splitlines():
        if line.startswith((" ", "| ")):
            snippets[-1] += "\n" + line.removeprefix("| ")
        elif line:
            snippets.append(line)
    return snippets

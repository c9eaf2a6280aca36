"""How the program is ending, for exit hooks, which Python does not tell of a SystemExit."""

# Those that have left `tf.app.run`. Their frames keep their sessions until the hooks have run.
system_exits: list[SystemExit] = []

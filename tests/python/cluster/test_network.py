def test_a_client_reaches_a_task_on_another_host(tasks, network):
    far, near = network.add_host(), network.add_host()
    tasks.serve({"ps": [f"{far.ip}:2222"]}, "ps", host=far)
    source = "print('got', tf.Session(args[0]).run(tf.constant(7)))"
    assert tasks.program(source, f"grpc://{far.ip}:2222", host=near).line_with("got") == "got 7"

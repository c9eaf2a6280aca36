"""Slurm, whose nodes are all this machine."""

import contextlib
import getpass
import subprocess

from support.beds.daemons import accepts, daemon, reserve_port, until


@contextlib.contextmanager
def cluster(folder, node_count=1, counted="CPU"):
    """Gives the variables that lead Slurm's commands to it."""
    env = {"SLURM_CONF": str(folder / "slurm.conf")}

    def are_idle():
        return subprocess.run(["sinfo", "-ho%T"], env=env, capture_output=True).stdout == b"idle\n"

    with contextlib.ExitStack() as cleanup:
        controller = reserve_port(cleanup)
        nodes = {f"n{number + 1}": reserve_port(cleanup) for number in range(node_count)}
        machine = "NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=8 RealMemory=1000"
        node_lines = "\n".join(f"NodeName={n} Port={port} {machine}" for n, port in nodes.items())
        for name in ("state", *nodes):
            (folder / name).mkdir()
        (folder / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost=localhost(127.0.0.1)
            SlurmctldPort={controller}
            SlurmUser={getpass.getuser()}
            SlurmdUser={getpass.getuser()}
            AuthInfo=socket={folder}/socket
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/%n
            SlurmctldPidFile={folder}/controller.pid
            SlurmdPidFile={folder}/%n.pid
            ProctrackType=proctrack/linuxproc
            SelectType=select/cons_tres
            SelectTypeParameters=CR_{counted}
            DefMemPerCPU=10
            SlurmdParameters=config_overrides
            SchedulerParameters=batch_sched_delay=0,bf_interval=1
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            {node_lines}
            PartitionName=all Nodes=ALL Default=YES
        """)
        subprocess.run(["/usr/sbin/mungekey", "-c", "-k", folder / "key"], check=True)
        files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed", "log")]
        for command, is_ready in [
            (
                ["munged", "-F", "--force", f"--socket={folder}/socket", *files],
                (folder / "pid").exists,
            ),
            (["slurmctld", "-D"], lambda: accepts(controller)),
            *((["slurmd", "-D", "-N", n], (folder / f"{n}.pid").exists) for n in nodes),
        ]:
            cleanup.enter_context(daemon(command, folder / f"{command[0]}.out", is_ready, env))
        until(are_idle, "the nodes")
        yield env

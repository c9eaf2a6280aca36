"""Slurm on one node."""

import contextlib
import getpass
import subprocess

from support.beds.daemons import accepts, daemon, reserve_port


@contextlib.contextmanager
def cluster(folder):
    """Gives the variables that lead Slurm's commands to it."""
    env = {"SLURM_CONF": str(folder / "slurm.conf")}

    def is_idle():
        return subprocess.run(["sinfo", "-ho%T"], env=env, capture_output=True).stdout == b"idle\n"

    with contextlib.ExitStack() as cleanup:
        controller, node = reserve_port(cleanup), reserve_port(cleanup)
        for name in ("state", "spool"):
            (folder / name).mkdir()
        (folder / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost=localhost(127.0.0.1)
            SlurmctldPort={controller}
            SlurmdPort={node}
            SlurmUser={getpass.getuser()}
            SlurmdUser={getpass.getuser()}
            AuthInfo=socket={folder}/socket
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/controller.pid
            SlurmdPidFile={folder}/node.pid
            ProctrackType=proctrack/linuxproc
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            SlurmdParameters=config_overrides
            SchedulerParameters=batch_sched_delay=0
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            NodeName=n1 NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=8 RealMemory=1000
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
            (["slurmd", "-D", "-N", "n1"], is_idle),
        ]:
            cleanup.enter_context(daemon(command, folder / f"{command[0]}.out", is_ready, env))
        yield env

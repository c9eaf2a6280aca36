"""An sshd whose logins have a home folder of their own."""

import contextlib
import getpass
import os
import subprocess
import sys
from pathlib import Path

from support.beds.daemons import accepts, daemon, reserve_port

_PASSED_ON = ("LD_PRELOAD", "ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS")


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


class Sshd:
    """`config` is a client's file, which knows it as `alpha` and `beta`, and can dial no other."""

    def __init__(self, folder, cleanup):
        self.folder, self.home = folder, folder / "home"
        self.config, self.known_hosts = folder / "config", folder / "known_hosts"
        self.authorized_keys = folder / "authorized_keys"
        self.user, self.port = getpass.getuser(), reserve_port(cleanup)
        self._running = cleanup.enter_context(contextlib.ExitStack())
        self.home.mkdir(parents=True)
        (self.home / ".bashrc").write_text("printf 'Welcome, with no line break'\n")
        self.authorized_keys.write_text(make_key(folder / "client"))
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {make_key(folder / 'host')}")
        self.config.write_text(f"""
            Host alpha beta
              HostName 127.0.0.1
              IdentityFile {folder}/client
            Host * !alpha !beta !127.0.0.1
              ProxyCommand false
            Host *
              Port {self.port}
              UserKnownHostsFile {self.known_hosts}
              GlobalKnownHostsFile /dev/null
              IdentitiesOnly yes
              IdentityAgent none
              KexAlgorithms curve25519-sha256
        """)
        self.start()

    def start(self, has_shoal=True):
        """Its `python3` has Shoal's requirements either way, and reaches no package index."""
        self.stop()
        env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        env |= {"HOME": self.home, "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
        env |= {"PIP_NO_INDEX": 1, "PYTHONPATH": os.environ["PYTHONPATH"] if has_shoal else ""}
        (self.folder / "sshd_config").write_text(f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {self.folder}/host
            AuthorizedKeysFile {self.authorized_keys}
            PidFile none
            UsePAM no
            PasswordAuthentication no
            KbdInteractiveAuthentication no
            StrictModes no
            SetEnv {" ".join(f'"{name}={value}"' for name, value in env.items())}
        """)
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        command = ["/usr/sbin/sshd", "-D", "-e", "-f", self.folder / "sshd_config"]
        self._running.enter_context(
            daemon(command, self.folder / "log", lambda: accepts(self.port))
        )

    def stop(self):
        self._running.close()

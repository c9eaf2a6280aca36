"""Hosts with network stacks of their own, on a switch that nothing else can reach.

All of it lives in namespaces of the test's own, so it changes nothing on the machine and ends with
its processes. Only a network with several users needs privileges.
"""

import dataclasses
import subprocess


class NoNamespaces(Exception):
    """This machine does not let the test make a network."""


def _hold(cleanup, *prefix):
    """Starts a process that keeps the namespaces that `prefix` makes, and returns its id."""
    pipe = subprocess.PIPE
    command = [*prefix, "sh", "-c", "echo; exec cat"]
    try:
        holder = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
    except FileNotFoundError as error:
        raise NoNamespaces(str(error)) from error
    cleanup.enter_context(holder)
    cleanup.callback(holder.kill)
    if not holder.stdout.readline():
        raise NoNamespaces(holder.stderr.read().strip())
    return holder.pid


def _ip(prefix, *commands):
    done = subprocess.run(
        [*prefix, "sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip -batch -'],
        input="\n".join(commands) + "\n",
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        raise OSError(f"ip failed: {done.stderr.strip()}")


@dataclasses.dataclass(frozen=True)
class Host:
    ip: str
    # A command that starts with these words runs on this host, and keeps its process id.
    prefix: tuple
    # Its cable's end at the switch.
    socket: str

    @property
    def ipv6(self):
        return "2001:db8::" + self.ip.rpartition(".")[2]


class Network:
    """Hosts at 192.0.2.1 and up. `cleanup` is an ExitStack that ends them.

    With `has_users`, which only root may ask for, a program on a host can become another user.
    """

    def __init__(self, cleanup, *, has_users=False):
        self._cleanup = cleanup
        self._entry = () if has_users else ("--user", "--preserve-credentials")
        own_user = () if has_users else ("--user", "--map-root-user")
        self._switch = self._inside(_hold(cleanup, "unshare", *own_user, "--net"))
        self._num_hosts = 0
        try:
            _ip(
                self._switch,
                "link add name switch type bridge",
                "link set dev switch up",
                "link add name probe type veth",
            )
        except OSError as error:
            raise NoNamespaces(str(error)) from error

    def _inside(self, pid):
        return ("nsenter", f"--target={pid}", "--net", *self._entry)

    def add_host(self, *, ipv6=False):
        self._num_hosts += 1
        pid = _hold(self._cleanup, *self._switch, "unshare", "--net")
        host = Host(f"192.0.2.{self._num_hosts}", self._inside(pid), f"socket{self._num_hosts}")
        _ip(
            self._switch,
            f"link add name {host.socket} type veth peer name eth0 netns {pid}",
            f"link set dev {host.socket} master switch up",
        )
        _ip(
            host.prefix,
            "link set dev lo up",
            f"address add {host.ip}/24 dev eth0",
            "link set dev eth0 up",
        )
        if ipv6:
            _ip(host.prefix, f"address add {host.ipv6}/64 dev eth0 nodad")
        return host

    def add_address(self, host, ip):
        """Gives `host` a second address, which it does not call from unless it is made to."""
        _ip(host.prefix, f"address add {ip}/24 dev eth0")

    def cut(self, host):
        """Drops all packets to and from `host`. No host sees its cable go down."""
        _ip(self._switch, f"link set dev {host.socket} nomaster")

    def separate(self, *hosts):
        """Drops the packets between these hosts, which still reach all others."""
        for host in hosts:
            _ip(self._switch, f"link set dev {host.socket} type bridge_slave isolated on")

    def heal(self, host):
        _ip(
            self._switch,
            f"link set dev {host.socket} master switch",
            f"link set dev {host.socket} type bridge_slave isolated off",
        )

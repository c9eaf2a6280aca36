"""Programs in which every process runs the same code as one host of a cluster.

docs/hosts.md is the guide.
"""

from shoal._hosts.group import Group
from shoal._hosts.host import Host
from shoal._hosts.member import Member
from shoal._hosts.nodes import constant_on, copy_to, copy_to_variable, host_of, sum_on, variable_on
from shoal._v1.framework import errors

__all__ = [
    "Group", "Host", "Member", "constant_on", "copy_to", "copy_to_variable", "errors", "host_of",
    "sum_on", "variable_on",
]  # fmt: skip

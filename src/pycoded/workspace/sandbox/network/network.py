"""What the sandbox's commands can reach, and what can reach them."""

import secrets
import socket
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial

from pycoded.workspace.sandbox.network.addresses import Destination
from pycoded.workspace.sandbox.network.connections import Switchboard, bind_loopback
from pycoded.workspace.sandbox.network.environment import basic_authorization, command_variables
from pycoded.workspace.sandbox.network.job_ports import JobPorts
from pycoded.workspace.sandbox.network.ports import Ports, Report
from pycoded.workspace.sandbox.network.proxy import PROXY_PORT, Proxy, Questions
from pycoded.workspace.sandbox.plan import Confined, Loopback

__all__ = ["Destination", "Network"]

Release = Callable[[], None]  # calling it again does nothing


class Network:
    """Any thread may call it, and the callbacks come on any thread."""

    def __init__(
        self,
        env: Mapping[str, str],
        may_reach: Callable[[Destination], bool],
        on_published: Report,
        on_taken: Report = lambda port: None,
    ) -> None:
        """`env` is the user's, for their own proxy. `may_reach` may block while they answer.

        `on_published` gets a job's port that now answers on the real loopback, and `on_taken` one that cannot.
        """
        self._env = dict(env)
        self._questions = Questions(may_reach)
        self._proxy = Proxy(self._env, self._questions)
        self._switchboard = Switchboard()
        self._ports = Ports(self._switchboard, on_published, on_taken)
        self.variables: Mapping[str, str] = command_variables(self._env, PROXY_PORT, "")

    def attach(self, loopback: Loopback) -> Release:
        """Serve the proxy and the forwarded ports in a private network. Raises OSError.

        This calls into every attached Loopback, so hold no lock that one of them takes.
        """
        listeners = bind_loopback(loopback.socket, PROXY_PORT, [socket.AF_INET])
        proxy = self._switchboard.open(listeners, partial(self._proxy.serve, inside=loopback))
        self._ports.attach(loopback)
        return _once(partial(self._ports.detach, loopback), partial(self._switchboard.shut, proxy))

    def serve_on_real_loopback(self) -> int:
        """For a rung with no private network. Returns the proxy's port, to which `variables` lead from now on."""
        login = "pycoded", secrets.token_hex(16)  # other users of the machine can reach this port
        listeners = bind_loopback(socket.socket, 0, [socket.AF_INET])
        port: int = listeners[0].getsockname()[1]
        self._switchboard.open(listeners, partial(self._proxy.serve, authorization=basic_authorization(*login)))
        self.variables = command_variables(self._env, port, ":".join(login) + "@")
        return port

    def forward(self, ports: Iterable[int]) -> Release:
        """Let commands reach these services of the real loopback. The last release of a port cuts its connections."""
        ports = set(ports)
        self._ports.grant(ports, 1)
        return _once(partial(self._ports.grant, ports, -1))

    @property
    def forwarded(self) -> set[int]:
        return self._ports.granted

    @property
    def published(self) -> set[int]:
        return self._ports.published

    def publish(self, job: Confined) -> Release:
        """Let the user and the other commands reach the ports that a job listens on."""
        if not job.loopback:
            return _once()
        self._ports.add_job(watched := JobPorts(job.pid, job.loopback))
        return _once(partial(self._ports.remove_job, watched))

    def refusals_since(self, moment: float) -> list[Destination]:
        """Each once. `moment` is a reading of `time.monotonic`."""
        return self._questions.refusals_since(moment)

    @property
    def seconds_held(self) -> float:
        """The time so far for which at least one question was open."""
        return self._questions.seconds_held

    def close(self) -> None:
        self._ports.close()
        self._switchboard.close()


def _once(*steps: Release) -> Release:
    stack = ExitStack()
    for step in steps:
        stack.callback(step)
    return stack.close

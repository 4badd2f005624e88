"""gpucapd in a guest, as gpucapctl shows it there."""

import json

from support.service import check_identities

from .machine import wait_for


def arrived(port_counts):
    return port_counts["received"] + (port_counts["missed"] or 0)


class Daemon:
    """`ctl` is the command that reaches it."""

    def __init__(self, guest, ctl):
        self.guest, self.ctl = guest, f"{ctl} --timeout 2m"

    def status(self):
        status = json.loads(self.guest.run(f"{self.ctl} status --json").stdout)
        check_identities(status["stats"])
        return status

    def stats(self):
        return self.status()["stats"]

    def wait_for_status(self, condition, what):
        return wait_for(lambda: condition(status := self.status()) and status, what)

    def wait_for_stats(self, condition, what):
        return self.wait_for_status(lambda status: condition(status["stats"]), what)["stats"]

    def wait_for_link(self, port, up=True):
        self.wait_for_stats(lambda stats: stats["ports"][port]["link_up"] == up, "the link")

    def settle(self, port, count):
        """Waits until the port has received or missed so many, and each has met its end."""
        def settled(stats):
            return (arrived(stats["ports"][port]) >= count and not stats["in_flight"]
                    and not any(each["queued"] for each in stats["destinations"].values()))

        return self.wait_for_stats(settled, f"{count} packets on {port}")

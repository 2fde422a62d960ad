"""Several daemons that share apps."""

from collections import Counter

from tests.support.waiting import eventually


def shared_evenly(replicas, count, **fields):
    """Waits until each holds its share, and all show every app as Synced. Returns the shares."""

    def probe():
        shares = [replica.held() for replica in replicas]
        assert sorted(Counter(name for share in shares for name in share).values()) == [1] * count
        assert max(map(len, shares)) - min(map(len, shares)) <= 1
        wanted = {"sync": "Synced", **fields}
        for replica in replicas:
            assert [{key: app[key] for key in wanted} for app in replica.apps()] == [wanted] * count
        return shares

    return eventually(probe, timeout=90, pause=0.1)

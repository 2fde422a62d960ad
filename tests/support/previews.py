"""A daemon's controls and their previews, over HTTP."""


def preview(daemon, name, **query):
    reply = daemon.http.get(f"/api/v1/apps/{daemon.world.name}/preview", params={"control": name, **query})
    assert reply.status_code == 200, reply.text
    return reply.json()


def control(daemon, name, status=200, **body):
    """Returns the daemon's message, or its reason for refusing."""
    reply = daemon.http.post(f"/api/v1/apps/{daemon.world.name}/{name}", json=body)
    assert reply.status_code == status, reply.text
    return reply.json()["message" if status == 200 else "detail"]


def short_names(names):
    """Leaves out the namespaces."""
    return sorted(f"{name.split('/')[0]}/{name.split('/')[-1]}" for name in names)

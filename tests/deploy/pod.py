"""What a kubelet does with a pod's container, by bubblewrap: its mounts, user and variables."""

import os


def container_command(pod, container, image, folder, secret=None, mounts=None, hosts=()):
    """Volumes are made in `folder`. `mounts` maps more paths in the container to this host's."""
    variables = dict(each.split("=", 1) for each in image.config["Env"])
    for each in container.get("env", []):
        source = each.get("valueFrom")
        variables[each["name"]] = secret[source["secretKeyRef"]["key"]] if source else each["value"]
    (folder / "hosts").write_text(f"127.0.0.1 localhost {' '.join(hosts)}\n")
    read_only = {"/etc/hosts": folder / "hosts", "/sys": "/sys", **(mounts or {})}
    binds = [("--ro-bind", source, target) for target, source in read_only.items()]
    for mount in container["volumeMounts"]:
        (volume := folder / mount["name"]).mkdir(exist_ok=True)
        volume.chmod(0o777)
        binds.append(("--bind", volume, mount["mountPath"]))
    user, security = pod["securityContext"], container["securityContext"]
    assert security["capabilities"] == {"drop": ["ALL"]}
    assert security["readOnlyRootFilesystem"]
    assert not security["allowPrivilegeEscalation"]
    cores = sorted(os.sched_getaffinity(0))[: int(container["resources"]["limits"]["cpu"])]
    return [
        *("taskset", "--cpu-list", ",".join(map(str, cores))),
        *("bwrap", "--unshare-pid", "--as-pid-1", "--unshare-ipc", "--die-with-parent"),
        *("--bind", image.root, "/", "--dev", "/dev", "--proc", "/proc"),
        *(part for bind in binds for part in bind),
        *("--remount-ro", "/", "--chdir", image.config["WorkingDir"], "--clearenv"),
        *(part for name, value in variables.items() for part in ("--setenv", name, value)),
        *("setpriv", "--reuid", user["runAsUser"], "--regid", user["runAsGroup"], "--clear-groups"),
        *("--no-new-privs", "--bounding-set=-all", "--inh-caps=-all"),
        *container["command"],
    ]
